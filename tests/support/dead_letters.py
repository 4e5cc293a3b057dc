"""A dead letter, without the ten receives that lead to one."""

from llmjobs.aws import layout
from llmjobs.ids import new_id
from llmjobs.upkeep.dead_letters import DeadLetter


def dead_letter_of(world, job):
    now = world.clock.now()
    body = job.outgoing(now).message.model_dump_json()
    letter = DeadLetter(id=new_id("dl", now), queue=layout.JOBS.name, body=body, action="job_failed", created_at=now)
    return world.service().table.put(letter)
