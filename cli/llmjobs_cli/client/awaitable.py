"""The client's calls for `await` and `async for`. Each takes its code and its types from the plain method."""

import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from llmjobs_cli.client.audit_log import AuditLog
from llmjobs_cli.client.batches import Batches
from llmjobs_cli.client.bridge import run
from llmjobs_cli.client.bulk import Bulk
from llmjobs_cli.client.dead_letters import DeadLetters
from llmjobs_cli.client.erasures import Erasures
from llmjobs_cli.client.estimates import Estimates
from llmjobs_cli.client.files import Files
from llmjobs_cli.client.jobs import Jobs
from llmjobs_cli.client.keys import Keys
from llmjobs_cli.client.provider_keys import ProviderKeys
from llmjobs_cli.client.providers import Providers
from llmjobs_cli.client.routes import Routes
from llmjobs_cli.client.runs import Runs
from llmjobs_cli.client.schedules import Schedules
from llmjobs_cli.client.tenants import Tenants
from llmjobs_cli.client.transport import Resource
from llmjobs_cli.client.usage import Usage
from llmjobs_cli.client.webhooks import Webhooks
from llmjobs_cli.client.workflows import Workflows

Plain = TypeVar("Plain", bound=Resource)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_END: Any = object()


class AsyncResource(Generic[Plain]):
    def __init__(self, plain: Plain) -> None:
        self._plain = plain


def _awaited(
    method: Callable[Concatenate[Plain, Arguments], Result],
) -> Callable[Concatenate[AsyncResource[Plain], Arguments], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(self: AsyncResource[Plain], /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return await run(partial(method, self._plain, *arguments, **options))

    return call


def _iterated(
    method: Callable[Concatenate[Plain, Arguments], Iterator[Result]],
) -> Callable[Concatenate[AsyncResource[Plain], Arguments], AsyncGenerator[Result, None]]:
    @wraps(method)
    async def call(
        self: AsyncResource[Plain], /, *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> AsyncGenerator[Result, None]:
        items = await run(partial(method, self._plain, *arguments, **options))
        try:
            while (item := await run(lambda: next(items, _END))) is not _END:
                yield item
        finally:
            # One that is left early may hold a connection, which only the loop can close.
            if inspect.isgenerator(items):
                await run(items.close)

    return call


class AsyncJobs(AsyncResource[Jobs]):
    submit = _awaited(Jobs.submit)
    get = _awaited(Jobs.get)
    wait = _awaited(Jobs.wait)
    stream = _iterated(Jobs.stream)
    stream_link = _awaited(Jobs.stream_link)
    request = _awaited(Jobs.request)
    cancel = _awaited(Jobs.cancel)
    retry = _awaited(Jobs.retry)
    delete = _awaited(Jobs.delete)
    list = _iterated(Jobs.list)


class AsyncFiles(AsyncResource[Files]):
    upload = _awaited(Files.upload)
    get = _awaited(Files.get)
    content = _awaited(Files.content)
    text = _awaited(Files.text)
    download = _awaited(Files.download)
    delete = _awaited(Files.delete)
    list = _iterated(Files.list)


class AsyncBatches(AsyncResource[Batches]):
    create = _awaited(Batches.create)
    get = _awaited(Batches.get)
    watch = _iterated(Batches.watch)
    wait = _awaited(Batches.wait)
    results = _iterated(Batches.results)
    cancel = _awaited(Batches.cancel)
    retry = _awaited(Batches.retry)
    delete = _awaited(Batches.delete)
    list = _iterated(Batches.list)


class AsyncWorkflows(AsyncResource[Workflows]):
    submit = _awaited(Workflows.submit)
    get = _awaited(Workflows.get)
    wait = _awaited(Workflows.wait)
    items = _iterated(Workflows.items)
    request = _awaited(Workflows.request)
    cancel = _awaited(Workflows.cancel)
    retry = _awaited(Workflows.retry)
    delete = _awaited(Workflows.delete)
    list = _iterated(Workflows.list)


class AsyncSchedules(AsyncResource[Schedules]):
    create = _awaited(Schedules.create)
    get = _awaited(Schedules.get)
    update = _awaited(Schedules.update)
    delete = _awaited(Schedules.delete)
    list = _iterated(Schedules.list)


class AsyncRuns(AsyncResource[Runs]):
    create = _awaited(Runs.create)
    get = _awaited(Runs.get)
    watch = _iterated(Runs.watch)
    wait = _awaited(Runs.wait)
    results = _iterated(Runs.results)
    cancel = _awaited(Runs.cancel)
    retry = _awaited(Runs.retry)
    delete = _awaited(Runs.delete)
    list = _iterated(Runs.list)


class AsyncEstimates(AsyncResource[Estimates]):
    create = _awaited(Estimates.create)


class AsyncWebhooks(AsyncResource[Webhooks]):
    secret = _awaited(Webhooks.secret)
    rotate = _awaited(Webhooks.rotate)
    tries = _awaited(Webhooks.tries)
    deliveries = _iterated(Webhooks.deliveries)
    redeliver = _awaited(Webhooks.redeliver)


class AsyncBulk(AsyncResource[Bulk]):
    cancel = _awaited(Bulk.cancel)
    retry = _awaited(Bulk.retry)
    delete = _awaited(Bulk.delete)
    redeliver = _awaited(Bulk.redeliver)
    dismiss = _awaited(Bulk.dismiss)


class AsyncDeadLetters(AsyncResource[DeadLetters]):
    retry = _awaited(DeadLetters.retry)
    list = _iterated(DeadLetters.list)


class AsyncAuditLog(AsyncResource[AuditLog]):
    list = _iterated(AuditLog.list)


class AsyncKeys(AsyncResource[Keys]):
    own = _awaited(Keys.own)
    create = _awaited(Keys.create)
    revoke = _awaited(Keys.revoke)
    list = _iterated(Keys.list)


class AsyncTenants(AsyncResource[Tenants]):
    create = _awaited(Tenants.create)
    get = _awaited(Tenants.get)
    update = _awaited(Tenants.update)
    pause = _awaited(Tenants.pause)
    resume = _awaited(Tenants.resume)
    delete = _awaited(Tenants.delete)
    list = _iterated(Tenants.list)


class AsyncErasures(AsyncResource[Erasures]):
    get = _awaited(Erasures.get)
    watch = _iterated(Erasures.watch)
    wait = _awaited(Erasures.wait)


class AsyncProviders(AsyncResource[Providers]):
    put = _awaited(Providers.put)
    delete = _awaited(Providers.delete)
    pause = _awaited(Providers.pause)
    resume = _awaited(Providers.resume)
    test = _awaited(Providers.test)
    list = _awaited(Providers.list)


class AsyncProviderKeys(AsyncResource[ProviderKeys]):
    put = _awaited(ProviderKeys.put)
    delete = _awaited(ProviderKeys.delete)
    list = _awaited(ProviderKeys.list)


class AsyncRoutes(AsyncResource[Routes]):
    put = _awaited(Routes.put)
    delete = _awaited(Routes.delete)
    list = _awaited(Routes.list)


class AsyncUsage(AsyncResource[Usage]):
    list = _awaited(Usage.list)
    tags = _awaited(Usage.tags)
