"""What the sweeper does for the copy of an input whose batch may never have been made."""

from llmjobs.batches.model import InputCopy, folder_of
from llmjobs.batches.store import load_batch
from llmjobs.service import Service


def tend_input_copy(service: Service, copy: InputCopy) -> None:
    if load_batch(service, copy.batch_id) is None:
        service.bucket.erase(folder_of(copy.batch_id))
    service.table.delete([copy.key])
