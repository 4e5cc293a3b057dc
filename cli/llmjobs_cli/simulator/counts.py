"""What the simulator has been asked, and what it has sold."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from llmjobs_cli.simulator.answers import Answer

# What an answer was sold as. `2h` and `8h` are the background windows.
Tier = Literal["standard", "batch", "flex", "2h", "8h"]


@dataclass
class Counts:
    # Requests for an answer, live or in the background. `operations` has these and all the other requests.
    calls: int = 0
    answered: int = 0
    rate_limited: int = 0
    into_outage: int = 0
    errors: int = 0
    lost_replies: int = 0
    cut_streams: int = 0
    bad_requests: int = 0
    tokens: int = 0
    in_flight: int = 0
    peak_in_flight: int = 0
    batches: int = 0
    quota_refusals: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    calls_by_provider: Counter[str] = field(default_factory=Counter)
    answers_by_prompt: Counter[str] = field(default_factory=Counter)
    answers_by_tier: dict[Tier, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    tokens_by_tier: dict[Tier, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def sell(self, answer: Answer, tier: Tier) -> None:
        self.answered += 1
        self.tokens += answer.input_tokens + answer.output_tokens
        self.answers_by_prompt[answer.prompt_key] += 1
        self.answers_by_tier[tier][answer.prompt_key] += 1
        self.tokens_by_tier[tier]["input"] += answer.input_tokens
        self.tokens_by_tier[tier]["output"] += answer.output_tokens
