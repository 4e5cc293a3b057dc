"""Keeping a provider's key in the stack for as long as paid work is still at that provider."""

from collections import Counter
from collections.abc import Callable

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import Table
from llmjobs.config import Config, Provider
from llmjobs.jobs.worker.background import OPEN, BackgroundCall
from llmjobs.provider_batches.model import ProviderBatch
from llmjobs.service import Service
from llmjobs_cli.errors import CommandError


def providers_to_retire(deployed: Service, config: Config, say: Callable[[str], None]) -> dict[str, Provider]:
    """Those of the stack that `config` lacks and that it must keep. Raises if `config` would strand paid work."""
    # A name has one secret and one grant, which are for its present address.
    changed = {
        name: old
        for name, old in deployed.config.all_providers.items()
        if not (
            (new := config.all_providers.get(name)) and new.reaches(old) and (new.api_key_env or not old.api_key_env)
        )
    }
    work = _remote_work(deployed.table) if changed else Counter[str]()
    for name, old in changed.items():
        if name in config.all_providers and work[name]:
            raise CommandError(
                f"Provider {name} has {_counted(work[name])} at {old.address}. Its new settings would strand that "
                "work, and it would be bought again. Give the new settings another name, or run `llmjobs providers "
                f"pause {name}` and deploy when the work has ended. Nothing was deployed."
            )
    retired = {}
    for name in sorted(changed.keys() - config.all_providers.keys()):
        # Until this deploy is over, workers may still send more to a provider that has none now.
        if work[name] or name in deployed.config.providers:
            retired[name] = changed[name]
            say(
                f"Provider {name} takes no new work, and has {_counted(work[name])} to finish. Its key stays in the "
                "stack until a later deploy finds none."
            )
        else:
            say(f"Provider {name} has no work left, so its key is deleted.")
    return retired


def _remote_work(table: Table) -> Counter[str]:
    rows: list[ProviderBatch | BackgroundCall] = [
        *IndexQuery(table, ProviderBatch, None, [OPEN]).walk(),
        *IndexQuery(table, BackgroundCall, None, [OPEN]).walk(),
    ]
    # Work that went with a stored key has that key on its own row.
    return Counter(row.provider for row in rows if not (row.sent_to and row.sent_to.key))


def _counted(rows: int) -> str:
    return "1 provider batch or background call" if rows == 1 else f"{rows} provider batches or background calls"
