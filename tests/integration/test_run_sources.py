import csv
import io
import json

import pytest

from llmjobs.runs import reading
from llmjobs.tables.parquet import file_of
from tests.support.batches import line
from tests.support.runs import ASK, BUCKETS, OUT, Runs, counts, echo, standing, table
from tests.support.servers import chat
from tests.support.workflows import ask, prompts

READ = {"model": "m", "prompt": "Read it."}


@pytest.fixture
def runs(world):
    world.configure(buckets=[*BUCKETS, {"prefix": "s3://gone/", "tenants": ["acme"], "write": True}])
    world.provider.default = echo
    return Runs(world, world.member("acme"))


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"request": ask("{{ row.title }}")}, 400, "title"),
        ({"request": ask("The same for all.")}, 400, "names no column"),
        ({"request": ask("{{ text }}")}, 400, "request.prompt"),
        ({"request": ASK | {"model": "{{ row.id }}"}}, 400, "outside the text"),
        ({"request": ASK | {"priority": "economy"}}, 400, "request.priority"),
        ({"request": None}, 400, "request: is required"),
        ({"max_cost_usd": 1}, 400, "price"),
        ({"workflow": {"steps": {"a": ask("{{ input.row.title }}")}}}, 400, "title"),
        ({"workflow": {"steps": {"a": ask("{{ input.row.id }}")}, "output": "b"}}, 400, "workflow.output"),
        ({"input": {"s3": "s3://other/rows.csv"}}, 403, "s3://other/rows.csv"),
        ({"input": {"s3": "s3://data/nothing.csv"}}, 404, "s3://data/nothing.csv"),
        ({"input": {"s3": "s3://gone/in/"}}, 400, "s3://gone/in/"),
        ({"input": {"s3": "s3://data/in/"}}, 400, "csv and documents"),
        ({"input": {"documents": [{"file_id": "file_0"}]}}, 404, "file_0"),
        ({"input": {}}, 400, "input: must have one"),
        ({"output": {"s3": "s3://gone/out/"}}, 400, "cannot be written"),
        ({"output": {"s3": "s3://other/out/"}}, 403, "s3://other/out/"),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_nothing(world, runs, fields, status, named):
    runs.put("in/note.txt", b"Text.")

    reply = runs.post(runs.put("in/rows.csv", table("a")), **fields)

    assert (reply.status_code, named in reply.json()["error"]["message"]) == (status, True), reply.text
    assert (world.aws.objects(), runs.client.get("/v1/runs").json()["data"]) == ([], [])


def test_another_tenants_file_or_prefix_is_no_source(world, runs):
    stranger = Runs(world, world.member("stranger"))
    file = runs.upload(table("a"))
    sources = [file, {"documents": [file]}, runs.put("rows.csv", table("a"))]

    assert [stranger.post(source).status_code for source in sources] == [404, 404, 403]


def test_a_fault_at_the_end_of_a_table_fails_the_run_before_any_call(world, runs):
    run = runs.finish(table(*["a"] * 100) + b'100,"never closed\n')

    assert (run["status"], run["error"]["code"], world.provider.requests) == ("failed", "unreadable_table", [])
    assert runs.act(run, "retry").json()["error"]["code"] == "not_retryable"


@pytest.mark.parametrize("change", ["replaced", "removed", "deleted upload"])
def test_a_source_that_changes_before_it_is_read_fails_the_run_and_nothing_paid_is_lost(world, runs, change):
    runs.finish(table("a"))
    source = runs.upload(table("a", "b")) if change == "deleted upload" else runs.put("rows.csv", table("a", "b"))
    run = runs.start(source, webhook_url=world.hook)

    if change == "replaced":
        runs.put("rows.csv", table("a", "c"))
    elif change == "removed":
        runs.s3.delete_object(Bucket="data", Key="rows.csv")
    else:
        runs.client.delete(f"/v1/files/{source['file_id']}").raise_for_status()

    assert runs.ended(run)["error"]["code"] == "source_changed"
    assert ([event["type"] for event in world.events], prompts(world)) == (["run.failed"], ["Sort a"])
    assert runs.finish(table("a", "c"))["counts"]["reused"] == 1


def test_an_output_that_can_no_longer_be_written_fails_the_run_and_a_retry_buys_nothing(world, runs):
    run = runs.start(table("a"), output=OUT)
    world.configure(buckets=[BUCKETS[0] | {"write": False}])

    run = runs.ended(run)

    assert (run["error"]["code"], standing(runs.results(run))) == ("bucket_not_allowed", ["Of Sort a"])
    world.configure(buckets=BUCKETS)
    assert (standing(runs.written(runs.retry(run))), prompts(world)) == (["Of Sort a"], ["Sort a"])


def test_a_folder_of_tables_is_one_table_and_never_holds_an_earlier_runs_output(world, runs, monkeypatch):
    monkeypatch.setattr(reading, "_MOVE_SECONDS", 0)
    files = {
        "1.csv": table("a", "b"),
        "2.csv": table(),
        "3.csv": b"TEXT;id\nc;9\n",
        "_old/1.csv": b"x",
        "about.yml": b"x",
    }
    for name, content in files.items():
        runs.put(f"in/{name}", content)
    output = {"s3": "s3://data/in/out", "format": "csv"}

    _, run = (runs.finish({"s3": "s3://data/in/"}, output=output) for _ in range(2))

    assert (run["columns"], run["notes"]) == (["id", "text"], ["Left out, as they are no csv: about.yml"])
    rows = list(csv.DictReader(io.StringIO(runs.output(run)["part-00000.csv"].decode("utf-8-sig"))))
    assert [(row["id"], row["answer"]) for row in rows] == [("0", "Of Sort a"), ("1", "Of Sort b"), ("9", "Of Sort c")]


def test_parquet_comes_out_with_the_schemas_fields_as_typed_columns(world, runs):
    world.provider.default = chat('{"stars": 4}')
    schema = {"type": "object", "properties": {"stars": {"type": "integer"}}}
    payload = {
        "model": "m",
        "messages": [{"role": "user", "content": 'Rate {{ row."the text" }}'}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "rating", "schema": schema}},
    }
    source = runs.put("rows.parquet", file_of([{"id": ("integer", [7, 8]), "The Text": ("text", ["a", None])}]))

    run = runs.finish(source, request={"payload": payload}, output=OUT | {"format": "parquet"})

    world.provider.default = echo
    again = runs.finish({"s3": run["output"]["s3"]}, request=ask("{{ row.stars }}"))
    rows = [{name: each["input"][name] for name in ("id", "stars", "status")} for each in runs.results(again)]
    assert rows == [{"id": 7, "stars": 4, "status": "completed"}, {"id": 8, "stars": None, "status": "skipped"}]


def test_a_bad_line_fails_its_own_row_and_a_cell_is_never_read_as_a_template(world, runs):
    content = b'{"text": "{{ row.secret }}", "secret": 1}\nnot JSON\n'

    run = runs.finish(runs.upload(content, "rows.jsonl"))

    assert standing(runs.results(run)) == ["Of Sort {{ row.secret }}", "invalid_row"]
    assert run["counts"] == counts(2, completed=1, failed=1)


def test_documents_are_reused_by_their_content_and_a_damaged_one_fails_alone(world, runs):
    files = {
        "a.txt": b"One.",
        "b.docx": b"PK\x03\x04 broken",
        "c.doc": b"old",
        "sub/d.txt": b"Two.",
        ".hidden.txt": b"x",
    }
    for name, content in files.items():
        runs.put(f"in/{name}", content)
    first = runs.results(runs.finish({"s3": "s3://data/in"}, request=READ))
    runs.put("in/sub/d.txt", b"Changed.")

    second = runs.results(runs.finish({"s3": "s3://data/in/"}, request=READ))

    assert [each["input"]["name"] for each in first] == ["a.txt", "b.docx", "c.doc", "sub/d.txt"]
    assert [each["status"] for each in first] == ["completed", "failed", "failed", "completed"]
    assert [each["reused"] for each in second] == [True, False, False, False]
    assert ("Changed." in second[3]["output_text"], len(world.provider.requests)) == (True, 3)
    uploaded = {"documents": [runs.upload(b"One.", "a.txt") | {"name": "elsewhere/a.txt"}]}
    assert runs.finish(uploaded, request=READ)["counts"] == counts(1, completed=1, reused=1)
    estimate = runs.client.post("/v1/estimates", json={"run": runs.body({"s3": "s3://data/in/"}, request=READ)}).json()
    assert (estimate["requests"], estimate["reused"]) == (1, 2)


def test_each_line_of_a_batch_file_runs_as_it_is_and_is_reused_by_its_name(world, runs):
    content = line("one", "Same") + line("two", "Same")
    source = runs.upload(content, "lines.jsonl") | {"format": "batch"}

    first, second = (runs.finish(source, request=None) for _ in range(2))

    assert (first["counts"], second["counts"]["reused"]) == (counts(2, completed=2), 2)
    assert [each["input"]["custom_id"] for each in runs.results(second)] == ["one", "two"]
    assert prompts(world) == ["Same", "Same"]


@pytest.mark.parametrize(
    "bad", [b"{", json.dumps({"custom_id": "two", "body": {}}).encode(), line("two", model="dear")]
)
def test_a_bad_line_of_a_batch_file_is_named_before_any_call(world, runs, bad):
    world.api.post("/v1/tenants/acme", json={"allowed_models": ["m"]}).raise_for_status()

    run = runs.finish(runs.upload(line("one") + bad, "lines.jsonl") | {"format": "batch"}, request=None)

    assert run["status"] == "failed"
    assert "line 2: " in run["error"]["message"].lower()
    assert not prompts(world)
