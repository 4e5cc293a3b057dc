import json

import httpx2
import pytest
from typer.testing import CliRunner

from llmjobs import limits
from llmjobs.documents import file_text
from llmjobs_cli import Client
from llmjobs_cli.main import app
from tests.support.documents import PNG, REDLINED, SCAN, docx, pdf
from tests.support.world import API_URL


def upload(client, content, name="a"):
    return client.post("/v1/files", files={"file": (name, content)}, data={"purpose": "user_data"}).json()["id"]


@pytest.fixture
def client(world):
    return Client(API_URL, world.admin_key, http=httpx2.Client(transport=world.transport))


@pytest.fixture
def slow(monkeypatch):
    """The API has too little time for any document."""
    monkeypatch.setattr(file_text, "_API_SECONDS", 0.001)


def test_the_text_is_what_the_provider_gets_and_only_its_tenant_sees_it(world):
    acme = world.member("acme")
    file = upload(acme, docx(REDLINED))

    found = acme.get(f"/v1/files/{file}/text").json()
    part = {"type": "file", "file": {"file_id": file}}
    world.submit(payload={"model": "m", "messages": [{"role": "user", "content": [part]}]}, client=acme)
    world.settle()

    assert (found["text"], found["notes"]) == ("Pay within 60 days", ["tracked changes were accepted."])
    assert f"\n{found['text']}\n" in world.provider.requests[0].json["messages"][0]["content"][0]["text"]
    assert world.member("other").get(f"/v1/files/{file}/text").status_code == 404


@pytest.mark.parametrize("character", ["🙂", "\x01"])
def test_a_long_text_comes_in_stretches_that_fit_a_reply(world, client, character):
    text = character * (limits.TEXT_PAGE_CHARS + 5)
    file = upload(world.api, text.encode())

    reply = world.api.get(f"/v1/files/{file}/text")

    # Lambda's reply holds the body as a JSON string.
    assert len(json.dumps(reply.text)) < 6 * limits.MB
    assert (reply.json()["characters"], reply.json()["next_offset"]) == (len(text), limits.TEXT_PAGE_CHARS)
    assert client.files.text(file).text == text


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (pdf(SCAN), "document_has_no_text"),
        (PNG, "document_has_no_text"),
        (pdf("One", locked=True), "document_encrypted"),
    ],
    ids=["scan", "image", "locked"],
)
def test_a_file_without_text_says_why(world, content, code):
    reply = world.api.get(f"/v1/files/{upload(world.api, content)}/text")

    assert (reply.status_code, reply.json()["error"]["code"]) == (400, code)


def test_a_document_that_takes_the_api_too_long_is_read_by_a_worker(world, slow):
    path = f"/v1/files/{upload(world.api, pdf('One'))}/text"

    assert [world.api.get(path).json()["status"] for _ in range(2)] == ["reading"] * 2
    world.drain()

    assert world.api.get(path).json()["text"] == "[Page 1]\nOne"


def test_a_file_that_is_deleted_meanwhile_leaves_no_text(world, slow):
    file = upload(world.api, pdf("One"))
    world.api.get(f"/v1/files/{file}/text")
    world.api.delete(f"/v1/files/{file}")

    world.drain()

    assert world.aws.objects() == []


def test_the_command_waits_for_the_text_and_prints_the_notes_apart(world, client, slow, monkeypatch, tmp_path):
    monkeypatch.setattr("llmjobs_cli.client.Client", lambda: client)
    monkeypatch.setattr("llmjobs_cli.client.files.sleep", lambda seconds: world.drain())
    (tmp_path / "deal.docx").write_bytes(docx(REDLINED))

    result = CliRunner().invoke(app, ["files", "text", str(tmp_path / "deal.docx")])

    assert (result.stdout, result.stderr) == ("Pay within 60 days\n", "Note: tracked changes were accepted.\n")
    assert world.aws.objects() == []
