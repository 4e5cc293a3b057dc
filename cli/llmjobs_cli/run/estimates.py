"""What a run would cost, in words."""

from collections.abc import Sequence

from llmjobs.estimates.schemas import Estimate


def describe(estimates: Sequence[Estimate]) -> str:
    """There is an estimate for each batch that the run would make."""
    if not estimates:
        return "Every row has its answer already, so a run would cost nothing."
    requests, given = sum(each.requests for each in estimates), sum(each.input_tokens for each in estimates)
    pictures, made = sum(each.picture_tokens for each in estimates), sum(each.output_tokens for each in estimates)
    tokens = f"{given:,} in" + (f", {pictures:,} for pictures" if pictures else "") + f", {made:,} out"
    mark = " (incomplete)" * any(each.incomplete for each in estimates)
    assumptions = dict.fromkeys(sentence for each in estimates for sentence in each.assumptions)
    lines = [
        f"Requests: {requests:,}",
        f"Tokens:   about {tokens}",
        f"Normal:   {_dollars([each.cost_usd.normal for each in estimates])}{mark}",
        f"Economy:  {_dollars([each.cost_usd.economy for each in estimates])}{mark}",
        "",
        "No model was called. This assumes:",
        *(f"- {sentence}" for sentence in assumptions),
    ]
    return "\n".join(lines)


def _dollars(costs: Sequence[float | None]) -> str:
    if all(cost is None for cost in costs):
        return "unknown"
    total = sum(filter(None, costs))
    return f"about ${total:,.{2 if total >= 1 else 4 if total >= 0.001 else 6}f}"
