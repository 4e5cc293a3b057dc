"""/v1/providers/{provider}/tests"""

from llmjobs.api.on_behalf import existing_scope
from llmjobs.api.router import ApiCall, Router
from llmjobs.aws.layout import JOBS
from llmjobs.aws.queues import Message, Outgoing
from llmjobs.aws.records import Key
from llmjobs.errors import InvalidField, NotFound
from llmjobs.ids import new_id
from llmjobs.outcome import Verdict
from llmjobs.pacing.provider_tests import ProviderTest
from llmjobs.pacing.schemas import ProviderTestRequest, ProviderTestView
from llmjobs.pacing.standing import Use, likely_uses
from llmjobs.protocols import CHAT
from llmjobs.providers.registry import Providers

router = Router()


@router.post("/v1/providers/{provider}/tests", access="admin", status=202)
def create_provider_test(call: ApiCall, provider: str, body: ProviderTestRequest) -> ProviderTestView:
    """Have a worker make one call of one token, even to a provider that is paused. It is in no tenant's usage."""
    service, now = call.service, call.service.clock.now()
    tenant = existing_scope(call, body.tenant)
    if (account := service.shared(Providers).find(tenant, provider, since=now)) is None:
        raise NotFound(f"There is no provider {provider}.", param="provider")
    likely = likely_uses(service.table, service.shared(Providers), account)
    if (use := Use(endpoint=CHAT, model=body.model) if body.model else next(likely, None)) is None:
        raise InvalidField("model", f"is required, since no route or setting names a model of {provider}")
    test = ProviderTest(
        id=new_id("test", now),
        created_at=now,
        provider=provider,
        tenant=tenant,
        own_key=account.is_own,
        use=use.but(endpoint=body.endpoint or use.endpoint),
    )
    service.table.put(test)
    service.queue(JOBS).send(Outgoing(Message(kind=test.kind, key=test.key, seq=0), lane=test.kind))
    return _view(test, now)


@router.get("/v1/providers/{provider}/tests/{test_id}", access="admin")
def get_provider_test(call: ApiCall, provider: str, test_id: str) -> ProviderTestView:
    """A test ends within 90 s, and is kept for 15 minutes."""
    test = call.service.table.get(ProviderTest, Key(test_id, ProviderTest.kind))
    if test is None or test.provider != provider:
        raise NotFound(f"Provider {provider} has no test {test_id}.", param="test_id")
    return _view(test, call.service.clock.now())


def _view(test: ProviderTest, now: float) -> ProviderTestView:
    outcome = test.outcome_at(now)
    return ProviderTestView(
        **test.model_dump(include={"id", "provider", "tenant", "own_key"}) | test.use.model_dump(),
        status="queued" if outcome is None else "completed" if outcome.verdict is Verdict.COMPLETED else "failed",
        status_code=outcome.status_code if outcome else None,
        code=outcome.code if outcome else None,
        message=outcome.message if outcome else None,
    )
