"""What the sweeper does for a batch that is due."""

from llmjobs.batches.model import Batch, InputCopy, folder_of
from llmjobs.batches.store import load_batch
from llmjobs.service import Service


def tend_batch(service: Service, batch: Batch) -> Batch | None:
    if batch.is_open:
        return batch
    service.bucket.erase(batch.folder)
    service.table.commit(batch.but(has_objects=False))
    return None


def tend_input_copy(service: Service, copy: InputCopy) -> None:
    if load_batch(service, copy.batch_id) is None:
        service.bucket.erase(folder_of(copy.batch_id))
    service.table.delete([copy.key])
