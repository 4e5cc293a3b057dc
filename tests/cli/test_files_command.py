import json
import random
from pathlib import Path

import httpx2
import pytest
from typer.testing import CliRunner

from llmjobs import limits
from llmjobs_cli import Client
from llmjobs_cli.errors import ApiError
from llmjobs_cli.main import app
from tests.support.documents import REDLINED, docx
from tests.support.world import API_URL

LARGE = random.Random(1).randbytes(limits.REQUEST_BYTES + 1)


@pytest.fixture
def llmjobs(world, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("llmjobs_cli.client.Client", lambda: client_of(world))
    return lambda *arguments: CliRunner().invoke(app, arguments)


def client_of(world, transport=None):
    return Client(API_URL, world.admin_key, http=httpx2.Client(transport=transport or world.transport))


@pytest.mark.parametrize("content", [b"Small.", LARGE], ids=["small", "large"])
def test_a_file_of_any_size_goes_up_and_comes_down(llmjobs, content):
    Path('a "b".bin').write_bytes(content)

    file_id = llmjobs("files", "upload", 'a "b".bin', "--days", "2").stdout.strip()

    listed = json.loads(llmjobs("files", "list", "--json").stdout)
    assert (listed["id"], listed["filename"]) == (file_id, 'a "b".bin')
    assert listed["expires_at"] - listed["created_at"] == 2 * limits.DAY
    assert llmjobs("files", "download", file_id, "--out", "copy").exit_code == 0
    assert Path("copy").read_bytes() == content
    assert llmjobs("files", "delete", file_id).exit_code == 0
    assert llmjobs("files", "list").stdout == ""


def test_a_download_stays_in_the_folder_and_replaces_nothing_unasked(world, llmjobs):
    file_id = client_of(world).files.upload(b"New.", filename="../../.profile").id
    Path("profile").write_text("Old.")

    assert "exists" in llmjobs("files", "download", file_id).stderr
    assert Path("profile").read_text() == "Old."
    llmjobs("files", "download", file_id, "--force")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"profile": "New."}


def test_a_path_that_cannot_be_used_is_named(world, llmjobs):
    Path("empty").touch()
    file_id = client_of(world).files.upload(b"Text.").id

    assert "missing cannot be read" in llmjobs("files", "upload", "missing").stderr
    assert "empty has 0 bytes" in llmjobs("files", "upload", "empty").stderr
    assert "cannot be written" in llmjobs("files", "download", file_id, "--out", "no/such/folder").stderr


@pytest.mark.parametrize("content", [b"Small.", LARGE], ids=["small", "large"])
def test_losing_each_reply_once_still_makes_one_file_and_s3_never_sees_the_key(world, monkeypatch, content):
    monkeypatch.setattr("llmjobs_cli.client.transport.sleep", lambda seconds: None)
    seen = set()

    def flaky(request):
        assert ("authorization" in request.headers) == (request.url.port == 8)
        reply = world.transport.handle_request(request)
        if request.url.path in seen:
            return reply
        seen.add(request.url.path)
        raise httpx2.ReadError("lost")

    client = client_of(world, httpx2.MockTransport(flaky))

    file = client.files.upload(content)

    assert ([each.id for each in client.files.list()], client.files.content(file.id) == content) == ([file.id], True)


@pytest.mark.parametrize(("endpoint", "turns"), [("/v1/chat/completions", "messages"), ("/v1/responses", "input")])
def test_submit_attaches_paths_and_ids_and_can_be_repeated_under_a_key(world, llmjobs, endpoint, turns):
    Path("deal.docx").write_bytes(docx(REDLINED))
    file_id = client_of(world).files.upload(b"A memo.").id
    command = ["submit", "When?", "-m", "m", "-a", "deal.docx", "-a", file_id, "--endpoint", endpoint]

    first, second = (llmjobs(*command, "--idempotency-key", "k").stdout.split()[-1] for _ in range(2))
    world.settle()

    assert (first, first[:4]) == (second, "job_")
    [call] = world.provider.requests
    deal, memo, prompt = (part["text"] for part in call.json[turns][0]["content"])
    assert ("Pay within 60 days" in deal, "A memo." in memo, prompt) == (True, True, "When?")


@pytest.mark.parametrize("kind", [str, Path, Path.read_bytes])
def test_one_document_can_be_attached_without_a_list(world, tmp_path, kind):
    (memo := tmp_path / "memo.txt").write_text("A memo.")

    client_of(world).jobs.submit(model="m", prompt="When?", attach=kind(memo))
    world.settle()

    [call] = world.provider.requests
    assert b"A memo." in call.body


@pytest.mark.parametrize("key", [None, "k"])
def test_a_prompt_too_large_for_a_request_goes_as_a_file_by_itself(world, key):
    client, prompt = client_of(world), "契" * (limits.REQUEST_BYTES // 3 + 1)

    ids = {client.jobs.submit(model="m", prompt=prompt, idempotency_key=key).id for _ in range(2 if key else 1)}
    world.settle()

    assert [call.json["messages"][0]["content"] == prompt for call in world.provider.requests] == [True]
    assert (len(ids), len(list(client.files.list()))) == (1, 0)


@pytest.fixture
def small_requests(monkeypatch):
    monkeypatch.setattr("llmjobs_cli.client.jobs.REQUEST_BYTES", 10)


def submit_as_0_2_does(client, payload):
    content = json.dumps(payload, separators=(",", ":")).encode()
    file = client.files.upload(content, filename="payload.json", reuse_key="k")
    return client.jobs.submit(payload_file_id=file.id, idempotency_key="k").id


def test_a_key_finds_its_job_by_the_content_of_a_payload_file_that_is_gone(world, small_requests):
    client, payload = client_of(world), {"model": "m", "messages": [{"role": "user", "content": "Private."}]}
    job_id = client.jobs.submit(payload=payload, idempotency_key="k").id

    for other in ({"payload": payload | {"seed": 1}}, {"payload": payload, "max_attempts": 1}):
        with pytest.raises(ApiError, match="different body"):
            client.jobs.submit(**other, idempotency_key="k")

    assert world.aws.objects() == []
    assert submit_as_0_2_does(client, payload) == job_id


def test_a_key_finds_the_job_that_0_2_made_from_a_payload_file(world, small_requests, monkeypatch):
    client, payload = client_of(world), {"model": "m", "messages": [{"role": "user", "content": "Private."}]}
    with monkeypatch.context() as released:
        released.setattr("llmjobs.jobs.actions.hash_of", lambda body: "")
        job_id = submit_as_0_2_does(client, payload)

    assert [client.jobs.submit(payload=payload, idempotency_key="k").id for _ in range(2)] == [job_id] * 2
