"""A fallback never leaves a job worse off than it would be without one."""

import pytest
from botocore.exceptions import ClientError

from tests.support.servers import chat, error

EMBEDDING = {"endpoint": "/v1/embeddings", "prompt": "Fee?"}
CANNOT = {
    "rejects it": error(400, code="unsupported_parameter"),
    "refuses": chat(None, refusal="I cannot."),
    "runs out of tokens": chat("", "length"),
}


def models(job):
    return [attempt["model"] for attempt in job["attempts"]]


@pytest.mark.parametrize("reply", CANNOT.values(), ids=CANNOT)
def test_a_fallback_that_cannot_sends_the_job_on_or_back(world, reply):
    world.backup.default = reply
    world.provider.play(error(429), chat(), error(429))

    back, on = world.finish(model="smart"), world.finish(model="smart", fallback_models=["third"])

    assert (back["status"], models(back)) == ("completed", ["m", "b", "m"])
    assert (on["status"], models(on)) == ("completed", ["m", "b", "third"])


def test_a_fallbacks_invalid_answers_do_not_use_up_the_first_targets_second_try(world):
    world.backup.default = chat("")
    world.provider.play(error(429), chat(""))

    assert models(world.finish(model="smart")) == ["m", "b", "b", "m", "m"]


def test_a_key_that_cannot_be_read_leads_to_the_backup_or_to_its_true_cause(world, monkeypatch):
    def denied(**_):
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "GetSecretValue")

    monkeypatch.setattr(world.service("worker").client("secretsmanager"), "get_secret_value", denied)

    with_backup, alone = world.finish(model="smart"), world.submit(expires_in_seconds=20)
    world.run(130)

    assert (with_backup["status"], models(with_backup)) == ("completed", ["m", "b"])
    assert "Secrets Manager: AccessDeniedException" in world.get(alone)["error"]["message"]


def test_embeddings_wait_for_their_model_or_go_to_the_same_one_elsewhere(world):
    world.provider.play(error(429))
    waited = world.finish(model="smart", **EMBEDDING)
    world.configure(routes={"same": [{"provider": "main", "model": "m"}, {"provider": "backup", "model": "maker/m"}]})
    world.provider.play(error(429))

    assert (models(waited), models(world.finish(model="same", **EMBEDDING))) == (["m", "m"], ["m", "maker/m"])


def test_a_fallback_to_another_embedding_model_is_refused(world):
    refused = world.api.post("/v1/jobs", json={"model": "m", "fallback_models": ["b"]} | EMBEDDING).json()["error"]

    assert (refused["param"], refused["code"]) == ("fallback_models", "incompatible_fallback")


def test_a_document_that_one_target_cuts_goes_to_the_next(world):
    text = b"The fee is due. " * 4000
    file = world.api.post("/v1/files", data={"purpose": "user_data"}, files={"file": ("a.txt", text)}).json()
    asked = {"messages": [{"role": "user", "content": [{"type": "file", "file": {"file_id": file["id"]}}]}]}
    world.provider.default = chat("Cut.", usage={"prompt_tokens": 4096, "completion_tokens": 2})
    world.backup.default = chat("Whole.", usage={"prompt_tokens": 20_000, "completion_tokens": 2})

    with_backup, alone = (world.finish(payload=asked | {"model": model}) for model in ("smart", "m"))

    assert (with_backup["output_text"], with_backup["usage"]["input_tokens"]) == ("Whole.", 24_096)
    assert (alone["error"]["code"], alone["output_text"]) == ("context_length_exceeded", None)


@pytest.mark.parametrize(
    "fields",
    [{"input": "Срок договора составляет пять лет. " * 3000}, {"input": "Fee. " * 7500, "max_output_tokens": 29_000}],
)
def test_a_job_that_may_fit_the_token_limit_is_tried(world, fields):
    world.configure(main={"tokens_per_minute": 30_000})

    assert world.finish(endpoint="/v1/responses", payload={"model": "m"} | fields)["status"] == "completed"
