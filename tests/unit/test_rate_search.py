"""The search for a limit that the provider does not state."""

import pytest

from llmjobs.pacing import rates
from llmjobs.protocols.interface import RateHeaders
from llmjobs_cli.simulator.rate_limit import Bucket


@pytest.mark.parametrize("per_minute", [600, 3000, 30_000])
def test_one_cut_brings_a_search_back_under_the_limit(per_minute):
    allowance, now = Bucket(per_minute, 1, 0), 0
    learned = rates.Learned(cut_at=0, searching=True)
    while not allowance.wait_for(1, now):
        allowance.take(1)
        now += rates.learned_seconds(0, rates.share_now(learned, 0, now))

    share = rates.share_now(learned, 0, now)
    cut = rates.after_refusal(
        learned, RateHeaders(), configured=False, share=share, known_cut=0, booked_at=now, now=now
    )

    assert 0.75 < 60 / rates.learned_seconds(0, cut.share) / per_minute <= 1
