import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from llmjobs import limits


def test_endpoints_made_at_once_keep_to_the_limit(world):
    request, other = {"name": "a", "url": world.hook, "event_types": ["job.failed"]}, world.member("acme")
    all_have_counted, writers = threading.Barrier(25, timeout=60), set()

    def hold_first_writes(call, perform):
        if b"whsec_" in call.request.body and threading.get_ident() not in writers:
            writers.add(threading.get_ident())
            all_have_counted.wait()
        return perform()

    world.aws.intercept = hold_first_writes
    with ThreadPoolExecutor(25) as pool:
        replies = list(pool.map(lambda _: world.api.post("/v1/webhook_endpoints", json=request), range(25)))
    world.aws.intercept = lambda call, perform: perform()

    made = world.api.get("/v1/webhook_endpoints", params={"limit": 100}).json()["data"]
    assert len(made) == limits.WEBHOOK_ENDPOINTS
    assert Counter(each.status_code for each in replies) == {200: len(made), 429: 25 - len(made)}
    assert other.post("/v1/webhook_endpoints", json=request).status_code == 200
    world.api.delete(f"/v1/webhook_endpoints/{made[0]['id']}")
    assert world.api.post("/v1/webhook_endpoints", json=request).status_code == 200
