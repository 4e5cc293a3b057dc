"""How long the bucket keeps objects. Importing this does not load the CDK."""

from llmjobs import limits

UNFINISHED_UPLOAD_DAYS = 2
# A batch's line may wait out its window, and its retention is then counted as if from the end of another.
_BODY_DAYS = limits.RETENTION_DAYS + 2 * limits.EXPIRY_SECONDS // limits.DAY + 1

# By prefix. The functions may write under these prefixes and no others.
# These are only backstops, as the sweeper erases each object on time. They follow no setting, because a rule applies to
# objects that are already stored, whose jobs may have been promised more.
OBJECT_DAYS = {
    "jobs/": _BODY_DAYS,
    "batches/": _BODY_DAYS,
    "workflows/": _BODY_DAYS,
    "uploads/": UNFINISHED_UPLOAD_DAYS,
    "files/": limits.RETENTION_DAYS + 1,
}
