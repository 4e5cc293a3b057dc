"""The CDK construct and stack: `from llmjobs_infra import LlmJobs`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llmjobs_infra.construct import LlmJobs

__all__ = ["LlmJobs"]


def __getattr__(name: str) -> object:
    # Loading the CDK takes seconds and needs Node, and the command line imports this package without either.
    if name == "LlmJobs":
        from llmjobs_infra.construct import LlmJobs

        return LlmJobs
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
