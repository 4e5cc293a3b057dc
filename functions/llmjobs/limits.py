"""Every limit that a client can run into. docs/reference/limits.md lists them for users."""

KB = 1024
MB = 1024 * KB
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

REQUEST_BYTES = 4 * MB
JSON_DEPTH = 128
METADATA_BYTES = 16 * KB
IDEMPOTENCY_KEY_CHARS = 255
REFERENCE_CHARS = 255
MODEL_CHARS = 200
URL_CHARS = 2048
FALLBACK_MODELS = 8
CONVERSATION_BYTES = 16 * MB
WEBHOOK_ENDPOINTS = 20

TAGS = 8
TAG_CHARS = 64
# What a tenant's usage tells apart in one month: names, and the values of each.
TAG_NAMES = 32
TAG_VALUES = 200

TIMEOUT_SECONDS = 660
BACKGROUND_SECONDS = DAY
USUAL_BACKGROUND_SECONDS = 4 * HOUR
# In a worker of its own, where Lambda allows 30 minutes.
LONG_CALL_SECONDS = 1500
ATTEMPTS = 20
EXPIRY_SECONDS = 7 * DAY
RETENTION_DAYS = 365
# How long the bucket keeps a request or an answer at most. A batch's line may wait out its window, and its retention is
# then counted as if from the end of another.
BODY_DAYS = RETENTION_DAYS + 2 * EXPIRY_SECONDS // DAY + 1
CALLS_IN_FLIGHT = 10_000

WAIT_SECONDS = 25
# Most clients follow 20 redirects, and a large answer takes two.
CALL_REDIRECTS = 17
# The streaming address holds a request for this long. The longest call then still fits in the rest of its 15 minutes.
SILENT_SECONDS = 200
STREAMING_REDIRECTS = 4
# However often its client tries again.
LATEST_CALL_START_SECONDS = 30 * MINUTE
PAGE_ITEMS = 100

FILE_BYTES = 200 * MB
FILE_SECONDS = 30 * DAY
FILE_PAGE_ITEMS = 1000
FILENAME_CHARS = 255
UPLOAD_SECONDS = HOUR
UPLOAD_PARTS = 1000
PAYLOAD_FILE_BYTES = 16 * MB
PAYLOAD_BRACKETS = 500_000
ATTACHED_FILES = 50
ATTACHED_BYTES = 32 * MB
DOCUMENT_TEXT_BYTES = 8 * MB
# Escaped twice, as in a function's reply, a character takes up to 14 bytes.
TEXT_PAGE_CHARS = 400_000
DOCX_XML_BYTES = 100 * MB

BATCH_BYTES = 200 * MB
BATCH_REQUESTS = 50_000
# Blank ones included. A line's number has six digits in its job's id.
BATCH_PHYSICAL_LINES = 999_999
CUSTOM_ID_CHARS = 512

ROW_CHARS = 8_000_000
HEADINGS_CHARS = 32_000
WORKBOOK_XML_BYTES = 500 * MB

WORKFLOW_STEPS = 30
WORKFLOW_JOBS = 50_000
STEP_ITEMS = 10_000
STEP_EXPRESSIONS = 100
# What a step reads of other steps, and what differs between its requests.
STEP_VALUE_BYTES = 32 * MB
STEP_RENDERED_BYTES = 200 * MB
# The result of a `value` step. A page of that step must be able to show it twice.
VALUE_BYTES = MB
EXPRESSION_CHARS = 500
EXPRESSION_WORK = 5_000_000
SPLIT_FILES = 1000
ITEM_PAGE_ITEMS = 1000

RUN_ROWS = 2_000_000
# The documents, or the files of a table, that one run reads.
RUN_OBJECTS = 50_000
RECORD_NAME_CHARS = 1024

ANSWER_BYTES = 50 * MB
# What the function at the streaming address has the memory to rework.
RELAYED_ANSWER_BYTES = 10 * MB
INLINE_ANSWER_BYTES = 2 * MB
EVENT_ANSWER_BYTES = 16 * KB
# The request for a run, which a schedule holds in its row.
SCHEDULE_BYTES = 200 * KB
