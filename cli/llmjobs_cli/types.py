"""What the client returns, for annotations and `isinstance`."""

from llmjobs.audit.schemas import AuditEntryView
from llmjobs.batches.schemas import BatchStatus, BatchView, ListedResult
from llmjobs.erasure.schemas import ErasureView
from llmjobs.estimates.schemas import Estimate
from llmjobs.files.schemas import FileText, FileView
from llmjobs.jobs.schemas import AttemptView, JobError, JobView, Status, WaitView
from llmjobs.pacing.schemas import KeyRefusedEvent, ProviderTestView, ProviderView
from llmjobs.providers.schemas import ProviderKeyView, RouteView
from llmjobs.runs.schemas import RunResult, RunView
from llmjobs.schedules.schemas import ScheduleView
from llmjobs.shapes import BulkResult, Deleted, Priority, Skipped, Usage
from llmjobs.streams.schemas import LinkView
from llmjobs.tenants.schemas import CreatedKey, KeyView, RevokedKey, TenantView, UsageRow
from llmjobs.upkeep.schemas import DeadLetterView
from llmjobs.webhooks.schemas import BudgetEvent, DeliveryView, ResponseEvent, TryView
from llmjobs.workflows.schemas import ItemView, StepView, WorkflowView
from llmjobs_cli.client.bulk import Affected
from llmjobs_cli.client.events import OtherEvent, WebhookEvent
from llmjobs_cli.client.jobs import Text

__all__ = [
    "Affected",
    "AttemptView",
    "AuditEntryView",
    "BatchStatus",
    "BatchView",
    "BudgetEvent",
    "BulkResult",
    "CreatedKey",
    "DeadLetterView",
    "Deleted",
    "DeliveryView",
    "ErasureView",
    "Estimate",
    "FileText",
    "FileView",
    "ItemView",
    "JobError",
    "JobView",
    "KeyRefusedEvent",
    "KeyView",
    "LinkView",
    "ListedResult",
    "OtherEvent",
    "Priority",
    "ProviderKeyView",
    "ProviderTestView",
    "ProviderView",
    "ResponseEvent",
    "RevokedKey",
    "RouteView",
    "RunResult",
    "RunView",
    "ScheduleView",
    "Skipped",
    "Status",
    "StepView",
    "TenantView",
    "Text",
    "TryView",
    "Usage",
    "UsageRow",
    "WaitView",
    "WebhookEvent",
    "WorkflowView",
]
