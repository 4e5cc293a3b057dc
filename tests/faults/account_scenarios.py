"""What a company's account adds."""

from tests.support.bus import Bus


def events_go_to_a_bus(world):
    bus = Bus(world)
    world.perform = bus.answer
    job_id = world.submit(idempotency_key="k")
    world.rest()

    assert len({each["id"] for each in bus.events if each["data"]["id"] == job_id}) == 1
    world.acknowledged += bus.events


ALL = [events_go_to_a_bus]
