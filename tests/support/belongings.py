"""A tenant that has one of everything, for tests that walk the API description."""

from llmjobs.aws import layout
from llmjobs.ids import new_id
from llmjobs.provider_batches.model import ProviderBatch, Stage
from tests.support.batches import CHAT, line
from tests.support.servers import Reply, error

MARK = "belongs-to-the-owner"
TENANT = "owner"


def furnish(world):
    """Returns the tenant's client, and an id for each name that the API gives to one."""
    owner = world.member(TENANT)

    def made(path, body=None, client=owner, **options):
        return client.post(path, json=body, **options).raise_for_status().json()["id"]

    def file(content):
        return made("/v1/files", files={"file": (MARK, content)}, data={"purpose": "batch"})

    def batch():
        return made("/v1/batches", {"input_file_id": file(line(MARK)), "endpoint": CHAT, "metadata": {"note": MARK}})

    world.configure(workers={"refill": False})
    world.receiver.default = Reply(MARK.encode(), 410)
    world.provider.play(error(400, MARK))
    job = {"model": MARK, "prompt": MARK, "metadata": {"note": MARK}, "webhook_url": f"{world.hook}?{MARK}"}
    ids = {"job_id": made("/v1/jobs", job)}
    world.settle()
    ids["response_id"] = made("/v1/responses", {"model": "m", "input": MARK, "background": True})
    ids["batch_id"] = batch()
    requests = [{"custom_id": MARK, "params": {"model": MARK}}]
    ids["message_batch_id"] = made("/v1/messages/batches", {"requests": requests})
    steps = {"only": {"model": "m", "prompt": "{{ input.note }}"}}
    ids["workflow_id"] = made("/v1/workflows", {"steps": steps, "input": {"note": MARK}, "metadata": {"note": MARK}})
    run = {"input": {"file_id": file(f"text\n{MARK}"), "format": "csv"}, "metadata": {"note": MARK}}
    ids["run_id"] = made("/v1/runs", run | {"request": {"model": "m", "prompt": "{{ row.text }}"}})
    ids["erasure_id"] = owner.delete(f"/v1/batches/{batch()}").json()["erasure"]["id"]
    world.settle()
    world.service().queue(layout.DEAD_JOBS).send_text(MARK)
    world.sweep()
    made("/v1/jobs", job)
    spare = {"base_url": f"{world.backup.url}/v1"}
    world.api.put("/v1/providers/spare", json=spare).raise_for_status()
    world.api.put("/v1/routes/spare-*", json={"targets": [{"provider": "backup"}]}).raise_for_status()
    owner.put(f"/v1/tenants/{TENANT}/provider_keys/spare", json={"api_key": MARK}).raise_for_status()
    now = world.clock.now()
    target = {"provider": "main", "model": MARK, "endpoint": CHAT}
    sent = ProviderBatch(id=new_id("pb", now), tenant=TENANT, created_at=now, next_at=now, room=0, lines=1, **target)
    ids |= {
        "provider_batch_id": world.service().table.put(sent.but(stage=Stage.ENDED, ended_at=now)).id,
        "file_id": file(line(MARK)),
        "upload_id": made("/v1/uploads", {"filename": MARK, "purpose": "batch", "bytes": 4}),
        "endpoint_id": made("/v1/webhook_endpoints", {"name": MARK, "url": world.hook, "event_types": ["job.failed"]}),
        "key_id": made("/v1/keys", {"tenant": TENANT, "name": MARK}, world.api),
        "dead_letter_id": world.api.get("/v1/dead_letters").json()["first_id"],
        "schedule_id": made(
            "/v1/schedules",
            {
                "cron": "0 0 1 1 *",
                "run": {"input": {"file_id": "file_0"}, "request": {"model": "m", "prompt": MARK + "{{ row.a }}"}},
            },
        ),
        "tenant_id": TENANT,
        "provider": "spare",
        "test_id": made("/v1/providers/spare/tests", {"model": "m"}, world.api),
        "route": "spare-*",
        "step_name": "only",
    }
    return owner, ids
