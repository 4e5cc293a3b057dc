"""`client.providers`, for admin keys."""

from llmjobs.pacing.schemas import ProviderView
from llmjobs.shapes import Page
from llmjobs_cli.client.transport import Resource, segment


class Providers(Resource):
    def pause(self, name: str) -> ProviderView:
        return self._transport.call(ProviderView, "POST", f"/v1/providers/{segment(name)}/pause", repeatable=True)

    def resume(self, name: str) -> ProviderView:
        return self._transport.call(ProviderView, "POST", f"/v1/providers/{segment(name)}/resume", repeatable=True)

    def list(self) -> list[ProviderView]:
        return self._transport.call(Page[ProviderView], "GET", "/v1/providers").data
