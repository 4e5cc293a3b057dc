"""Runs the contracts once more as economy jobs, and shows what that saved."""

from llmjobs.jobs.schemas import Status
from llmjobs_cli.client import Client
from llmjobs_cli.demo.tour import QUESTION, contracts
from llmjobs_cli.terminal import say

# A real model's name, so that the simulator's answers have a price.
_MODEL = "gpt-4o-mini"


def submit_economy(client: Client, model: str | None) -> list[str]:
    """They wait for a provider batch, so the demo sends them first and looks at them last."""
    prompts = (f"{text}\n{QUESTION}" for text in contracts().values())
    return [client.jobs.submit(model=model or _MODEL, prompt=prompt, priority="economy").id for prompt in prompts]


def show_saving(client: Client, job_ids: list[str]) -> bool:
    say('\nThe same question with "priority": "economy", which waits for a batch at the provider:')
    jobs = [client.jobs.wait(job_id, timeout=180) for job_id in job_ids]
    for job in jobs:
        say(f"  {job.id} {job.status}, via {job.attempts[-1].via if job.attempts else 'nothing'}")
    cost, saved = (sum(getattr(job.usage, name) or 0 for job in jobs) for name in ("cost_usd", "saved_usd"))
    if cost:
        share = saved / (cost + saved)
        say(f"Simulated bill: ${cost:.6f}, where live calls cost ${cost + saved:.6f}. That saves {share:.0%}.")
    return all(job.status is Status.COMPLETED for job in jobs)
