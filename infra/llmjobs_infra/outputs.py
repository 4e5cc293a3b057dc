"""What the stack tells the command line. Importing this does not load the CDK."""

from llmjobs.aws.layout import QueueSpec

URL = "Url"
# Only where the stack has a streaming address.
STREAMING_URL = "StreamingUrl"
TABLE = "Table"
KMS_KEY = "ProviderKeysKey"
BUCKET = "Bucket"
DASHBOARD = "Dashboard"
ALARM_TOPIC = "AlarmTopic"
# Comma-separated names of the alarms that call for an operator. The scaling alarm fires in normal use.
ALARMS = "Alarms"
SCALING_ALARM = "ScalingAlarm"
# Only with the settings that they come from.
EVENT_BUS = "EventBus"
BATCH_ROLE = "BatchRole"
DOMAIN_TARGET = "DomainTarget"
# Stands before each name in a stack that holds more than the service.
PREFIX = "LlmJobs"
# The key, in the template's Metadata, of the deployed settings as JSON text.
CONFIG_METADATA = "llmjobs:config"


def pascal(name: str) -> str:
    return name.title().replace("_", "")


def function(name: str) -> str:
    """`name` is that of its handler, such as api or sweeper."""
    return f"{pascal(name)}Function"


def queue(spec: QueueSpec) -> str:
    return f"{pascal(spec.name)}Queue"


def mapping(spec: QueueSpec) -> str:
    """The id of the event source mapping that reads a live queue."""
    return f"{pascal(spec.name)}Mapping"
