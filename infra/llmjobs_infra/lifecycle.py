"""How long the bucket keeps objects. Importing this does not load the CDK."""

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.config import Config

UNFINISHED_UPLOAD_DAYS = 2


def object_days(config: Config) -> dict[str, int]:
    """By prefix. The functions may write under these prefixes and no others."""
    days = layout.object_lifetime_days(config.jobs.retention_days)
    return {
        "jobs/": days,
        "batches/": days,
        "uploads/": UNFINISHED_UPLOAD_DAYS,
        # Only a backstop: the sweeper deletes each file when it expires.
        "files/": limits.RETENTION_DAYS + 1,
    }
