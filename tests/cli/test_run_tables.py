"""`llmjobs run` on a table."""

import csv
import json
import time
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import pytest

from llmjobs import limits
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.tables.cells import Typed, text_of
from llmjobs_cli.run.tables.table_rows import TableRows
from tests.support.servers import chat
from tests.support.terminal import Terminal

PROMPT = "{{ Client }} says: {{Review}}"
ASK = ["--model", "m", "--prompt", PROMPT]
CLEAN = 'Id,Client,Review\n007,Zoë,"Good, fast; cheap"\n008,Bob,"Late\nand ""wet"""\n'
ROWS = [["Id", "Client", "Review"], ["007", "Zoë", "Good, fast; cheap"], ["008", "Bob", 'Late\nand "wet"']]
PROMPTS = ["Zoë says: Good, fast; cheap", 'Bob says: Late\nand "wet"']
EXAMPLE = Path(__file__).parents[2] / "examples" / "reviews"


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def llmjobs(world, monkeypatch):
    world.clock.sleep_until(time.time())
    world.provider.default = lambda request: chat("Re: " + request.json["messages"][0]["content"])
    return Terminal(world, monkeypatch)


def saved(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def workbook(change=lambda book: None, xml=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save("draft.xlsx")
    with zipfile.ZipFile("draft.xlsx") as draft, zipfile.ZipFile("in.xlsx", "w") as final:
        for name in draft.namelist():
            content = draft.read(name).decode()
            for old, new in xml:
                content = content.replace(old, new)
            final.writestr(name, content)
    return "in.xlsx"


def read(name, prompt=PROMPT, sheet=None):
    return TableRows(Path(name), Question("m", prompt, None), sheet)


def prompts(name, **options):
    table = read(name, **options)
    return [each["body"]["messages"][0]["content"] for each in table.requests(table.items, None, None)]


def output(name="results.csv", **dialect):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_the_output_has_the_inputs_columns_and_then_the_answer_and_equal_prompts_are_paid_for_once(world, llmjobs):
    rows = [
        ["Status", "Client", "Review", "answer", "Due", "Due"],
        ["007", "Ann", "{{ Client }}", "12345678901234567890", "01/02/2026", "-1.234,50 EUR"],
        ["008", "Bob", "Late", "1e5", "", "+44 20 7946"],
        ["009", "Ann", "{{ Client }}", "", "", ""],
        ["010", "", " ", "", "", ""],
    ]
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)

    shown = llmjobs("run", "in.csv", *ASK)

    assert [row[:6] for row in output()] == rows
    assert [row[6:10] for row in output()] == [
        ["run.status", "answer.answer", "error", "input_tokens"],
        ["completed", "Re: Ann says: {{ Client }}", "", "100"],
        ["completed", "Re: Bob says: Late", "", "100"],
        ["completed", "Re: Ann says: {{ Client }}", "", ""],
        ["skipped", "", "", ""],
    ]
    assert "3 of 3 rows completed, and 1 skipped as empty; 240 tokens" in shown
    llmjobs("run", "in.csv", *ASK, "--out", "results.tsv")
    llmjobs("run", "in.csv", *ASK, "--out", "results.jsonl")
    assert output("results.tsv", delimiter="\t") == output()
    assert list(json.loads(Path("results.jsonl").read_text().splitlines()[0])["input"].values()) == rows[1]
    assert len(world.provider.requests) == 2


def test_sorting_the_table_or_changing_another_column_costs_nothing(world, llmjobs):
    llmjobs("run", saved("Id,Client,Review\n1,Ann,Good\n2,Bob,Late\n"), *ASK)

    llmjobs("run", saved("Review,Client\nLate,Bob\nNew,Cy\nGood,Ann\n"), *ASK)

    assert [row[3] for row in output()[1:]] == ["Re: Bob says: Late", "Re: Cy says: New", "Re: Ann says: Good"]
    assert len(world.provider.requests) == 3


def test_an_inputs_text_never_becomes_a_formula(llmjobs):
    texts = ["=1+1", "@SUM(A1)", "-1+cmd|' /C x'!A0", "+SUM(1)"]
    saved("Client,Review,=Other\n" + "".join(f"a,b,{text}\n" for text in texts))

    llmjobs("run", "in.csv", *ASK)
    llmjobs("run", "in.csv", *ASK, "--out", "results.xlsx")

    assert [row[2] for row in output()] == [f"'{text}" for text in ("=Other", *texts)]
    cells = openpyxl.load_workbook("results.xlsx").active["C"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ("=Other", *texts)]


def test_a_workbooks_values_keep_their_types_and_formats_and_an_error_costs_nothing(world, llmjobs):
    def with_formats(book):
        book["Rows"]["A2"].number_format, book["Rows"]["C2"].number_format = "00000", "0.0%"

    rows = [["Client", "Review", "Share", "Card"], [42, date(2026, 2, 1), 0.075, "1234567890123456789"], ["a", "#N/A"]]
    workbook(with_formats, Rows=rows)

    for out in ("results.xlsx", "results.csv"):
        llmjobs("run", "in.xlsx", *ASK, "--out", out, status=1)

    def cells(name):
        return [(cell.value, cell.number_format) for cell in openpyxl.load_workbook(name).active[2][:4]]

    assert cells("results.xlsx") == cells("in.xlsx")
    good, bad = output()[1:]
    assert good[:6] == ["00042", "2026-02-01", "7.5%", rows[1][3], "completed", "Re: 00042 says: 2026-02-01"]
    assert bad[4:7] == ["failed", "", "The cell under 'Review' holds the error #N/A."]
    assert len(world.provider.requests) == 1


def test_prompts_that_one_batch_cannot_hold_go_in_several(world, llmjobs, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 300)

    llmjobs("run", saved("Client,Review\n" + "".join(f"{number},Good\n" for number in range(5))), *ASK)

    assert [row[3] for row in output()[1:]] == [f"Re: {number} says: Good" for number in range(5)]
    assert (len(world.api.get("/v1/batches").json()["data"]), len(world.provider.requests)) == (2, 5)


def test_the_example_runs(world, llmjobs):
    world.provider.default = chat('{"mood": "mixed", "problem": null, "needs_reply": true}')
    prompt = "A customer wrote this about our {{ Product }}: {{ Review }}"

    llmjobs("run", f"{EXAMPLE}/reviews.csv", "-m", "m", "-p", prompt, "--schema", f"{EXAMPLE}/verdict.json")

    assert output()[0][:8] == ["Order", "Date", "Product", "Review", "status", "mood", "problem", "needs_reply"]
    assert (len(output()), len(world.provider.requests)) == (6, 4)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").replace("\t fast", ", fast").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("; fast", ", fast"),
        "Review,,\nClient,Acme,\n,,\n" + CLEAN.replace("\n008", "\n\n,,\n008") + " \n",
        CLEAN.replace("Id,Client,Review", "Id, CLIENT\u00a0,review,,"),
    ],
    ids=["clean", "bom and crlf", "cr", "unicode text", "semicolons", "title and empty rows", "letter case"],
)
def test_a_csv_file_as_people_save_it_gives_the_same_prompts(content):
    assert prompts(saved(content)) == PROMPTS
    assert [list(item.cells) for item in read("in.csv").items] == ROWS[1:]


def test_a_table_of_one_column_keeps_its_commas():
    assert prompts(saved("Review\nGood, fast\nLate\n"), prompt="{{ Review }}") == ["Good, fast", "Late"]


@pytest.mark.parametrize(
    ("content", "prompt", "cause"),
    [
        (CLEAN, "{{ Reveiw }}", "no column 'Reveiw'. Its columns, in row 1, are 'Id', 'Client', 'Review'."),
        ("Title\n\nId;Client\n1;a\n", "{{ x }}", "in row 3, are 'Id', 'Client'."),
        (CLEAN, "{{ Bob }}", "no column 'Bob'"),
        (CLEAN, "Rate it.", "names no column"),
        (CLEAN, "{{ }}", "without a column's name"),
        (CLEAN.replace("Id", "Review"), PROMPT, "2 columns named 'Review'"),
        (CLEAN + "9,Cy,Good, fast\n", PROMPT, "row 4, has 4 cells under 3 headings"),
        (CLEAN + '9,Cy,"Good\n10,Di,Late\n', PROMPT, "row 4, cannot be read"),
        (CLEAN.encode("cp1252"), PROMPT, "CSV UTF-8"),
        ("Client,Review\n", PROMPT, "no rows"),
        ("", PROMPT, "is empty"),
        ("Client,Review\n" + "a,b\n" * 50_001, PROMPT, "over 50,000 rows"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unclear_table_is_refused_with_the_cause(content, prompt, cause):
    with pytest.raises(CommandError) as refusal:
        read(saved(content), prompt)

    assert cause in str(refusal.value)


def test_the_sheet_is_the_one_with_the_columns_or_the_one_that_is_named():
    offset = [["Reviews"], [], *([None, *row] for row in ROWS)]
    workbook(lambda book: setattr(book["Old"], "sheet_state", "hidden"), Notes=[["Read me"]], Old=ROWS[:2], New=offset)
    assert prompts("in.xlsx") == PROMPTS

    workbook(March=ROWS[:2], April=ROWS)
    with pytest.raises(CommandError, match=r"'March', 'April'.*--sheet"):
        read("in.xlsx")
    with pytest.raises(CommandError, match="no sheet 'May'"):
        read("in.xlsx", sheet="May")
    assert prompts("in.xlsx", sheet="april") == PROMPTS


def test_a_merged_cell_counts_in_each_row_and_a_wrong_size_drops_none():
    rows = [["Client", "Review"], ["Ann", "Good"], [None, "Late"], [None, "Anonymous"]]
    workbook(lambda book: book["Rows"].merge_cells("A2:A3"), [('ref="A1:B4"', 'ref="A1:A1"')], Rows=rows)

    assert prompts("in.xlsx") == ["Ann says: Good", "Ann says: Late", " says: Anonymous"]


def test_a_formula_gives_its_value_and_one_never_computed_is_refused():
    rows = [["Client", "Review"], ["Ann", "=1+1"]]
    assert prompts(workbook(xml=[("<v />", "<v>2</v>")], Rows=rows)) == ["Ann says: 2"]
    assert prompts(workbook(xml=[('r="B2"', 'r="B2" t="str"')], Rows=rows)) == ["Ann says: "]

    for placeholder in ("<v />", "<v>0</v>"):
        with pytest.raises(CommandError, match="B2 has never been computed"):
            read(workbook(xml=[("<v />", placeholder)], Rows=rows))


def test_a_damaged_workbook_is_refused():
    for name in (saved(CLEAN, "text.xlsx"), workbook(xml=[("</sheetData>", "")], Rows=ROWS)):
        with pytest.raises(CommandError, match="is damaged"):
            read(name)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1234567890123456.0, "0.00E+00", "1234567890123456"),
        (0.00000012, "General", "0.00000012"),
        (2.345, "0.0", "2.345"),
        (0.5, "#.##", "0.5"),
        (1, "0%", "100%"),
        (-1234.5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "-$1234.50"),
        (1234, "#,##0\\ [$€-407]", "1234 €"),
        (12345678, "000\\-00\\-0000", "012-34-5678"),
        (1_500_000, '0.0,,"M"', "1500000"),
        (7, "@", "7"),
        (True, "General", "TRUE"),
        (datetime.fromisoformat("2026-02-01T09:30"), "m/d/yy h:mm", "2026-02-01 09:30:00"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05:00"),
    ],
)
def test_a_typed_cell_keeps_its_digits_and_units(value, number_format, text):
    assert text_of(Typed(value, number_format)) == text
