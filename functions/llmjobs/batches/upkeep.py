"""What the sweeper does for a batch that is due."""

from llmjobs.batches.model import Batch, InputCopy, folder_of
from llmjobs.batches.store import load_batch
from llmjobs.jobs.selection import line_prefix
from llmjobs.service import Service


def tend_batch(service: Service, batch: Batch) -> Batch | None:
    if batch.is_open:
        return batch
    if batch.deleted_at:
        erase_remains(service, batch)
    else:
        service.bucket.erase(batch.folder)
    service.table.commit(batch.but(has_objects=False))
    return None


def erase_remains(service: Service, batch: Batch) -> None:
    """A deleted batch's events and objects. A step that the deletion cut short may have stored requests for no job."""
    service.table.empty_partition(keep=batch.key)
    service.bucket.erase(batch.folder)
    service.bucket.erase(f"jobs/{line_prefix(batch.id)}")


def tend_input_copy(service: Service, copy: InputCopy) -> None:
    if load_batch(service, copy.batch_id) is None:
        service.bucket.erase(folder_of(copy.batch_id))
    service.table.delete([copy.key])
