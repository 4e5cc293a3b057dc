"""One search, over all that the caller may see. It reads rows by their keys, and a bounded part of the indexes."""

import re
from collections.abc import Iterator
from itertools import islice

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.references import ByReference
from llmjobs.provider_batches.model import ProviderBatch
from llmjobs.providers.registry import Providers
from llmjobs.search.schemas import Found, SearchResult
from llmjobs.search.things import THINGS, by_id
from llmjobs.service import Service
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import all_tenants

_SHOWN = 10
# No index holds the end of an id, so this many of each kind are compared with it.
_IDS_COMPARED = 20_000
# As lists show it, `job_…3f9a0c11de`, or just the end, which is what a double click selects.
_SHORTENED = re.compile(r"(?:(?P<prefix>[a-z]+)_)?(?:…|\.\.\.)?(?P<end>[0-9a-f_]{10})")
# OpenAI's and Azure's, Anthropic's, Gemini's, and Bedrock's.
_ID_AT_PROVIDER = re.compile(r"(batch_|msgbatch_|batches/)\S+|[a-z0-9]{12}")


def search(service: Service, caller: ApiKey, text: str) -> SearchResult:
    return _Search(service, caller).run(text)


class _Search:
    def __init__(self, service: Service, caller: ApiKey) -> None:
        self._service, self._caller = service, caller
        self._owner = None if caller.is_admin else caller.tenant
        self._more: list[str] = []
        self._stopped_short = False

    def run(self, typed: str) -> SearchResult:
        text = typed.strip()
        exact = by_id(self._service, self._caller, text)
        found = [exact] if exact else [*self._by_short_id(text), *self._by_id_at_provider(text), *self._by_name(text)]
        # A reference may look like anything else, and may have a space at its end.
        found += [each for reference in {typed, text} for each in self._by_reference(reference)]
        return SearchResult(data=found, more_with_reference=self._more, stopped_short=self._stopped_short)

    def _visible(self, ids: Iterator[str], by: str) -> Iterator[Found]:
        return filter(None, (by_id(self._service, self._caller, each, by) for each in ids))

    def _by_reference(self, reference: str) -> Iterator[Found]:
        for thing in THINGS.values():
            if thing.listed and thing.has_reference:
                index = ByReference(self._service.table, thing.listed[0], self._owner, reference=reference)
                ids = (key.partition for key in index.keys(None, _SHOWN + 1))
                found = list(islice(self._visible(ids, "reference"), _SHOWN + 1))
                self._more += [each.object for each in found[_SHOWN:]]
                yield from found[:_SHOWN]

    def _by_short_id(self, text: str) -> Iterator[Found]:
        if not (short := _SHORTENED.fullmatch(text)):
            return
        for prefix, thing in THINGS.items():
            if thing.listed and short["prefix"] in (None, prefix):
                kind, states = thing.listed
                keys = IndexQuery(self._service.table, kind, self._owner, states).keys(None, 500)
                ids = [key.partition for key in islice(keys, _IDS_COMPARED)]
                self._stopped_short |= len(ids) == _IDS_COMPARED
                alike = (each for each in ids if each.endswith(short["end"]))
                yield from islice(self._visible(alike, "short_id"), _SHOWN)

    def _by_id_at_provider(self, text: str) -> Iterator[Found]:
        if (listed := THINGS["pb"].listed) and _ID_AT_PROVIDER.fullmatch(text):
            index = IndexQuery(self._service.table, ProviderBatch, self._owner, listed[1])
            batches, goes_on_from = index.search(
                None, _SHOWN, lambda each: bool(each.remote and each.remote.id == text)
            )
            self._stopped_short |= goes_on_from is not None
            yield from self._visible((batch.id for batch in batches), "provider_batch_id")

    def _by_name(self, text: str) -> Iterator[Found]:
        if not self._caller.is_admin:
            return
        providers = self._service.shared(Providers)
        tenants = [each.id for each in all_tenants(self._service.table) if not each.erased_at]
        for kind, names in (
            ("tenant", tenants),
            ("provider", providers.present_names()),
            ("route", providers.present_routes()),
        ):
            for name in (each for each in names if each.casefold() == text.casefold()):
                yield Found(id=name, object=kind, by="name", tenant=name if kind == "tenant" else None)
