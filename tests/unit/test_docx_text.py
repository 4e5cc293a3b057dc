"""The model gets what Word shows."""

import pytest

from llmjobs import limits
from llmjobs.documents.docx import read_docx
from llmjobs.documents.reading import read_document
from llmjobs.documents.unreadable import Unreadable
from tests.support.documents import docx, paragraph, row, run, table

RAISED = '<w:vertAlign w:val="superscript"/>'
SYMBOL = '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'
WHITE = '<w:color w:val="FFFFFF"/>'
HIDDEN = ["hidden text was left out."]


def text(*blocks, **parts):
    return read_docx(docx(*blocks, **parts))[0]


def style(name, settings, more=""):
    return f'<w:style w:styleId="{name}">{more}<w:rPr>{settings}</w:rPr></w:style>'


def styled(name):
    return f'<w:rStyle w:val="{name}"/>'


def math(kind, **parts):
    inside = (f"<m:{name}>{each if each.startswith('<') else term(each)}</m:{name}>" for name, each in parts.items())
    return f"<m:{kind}>{''.join(inside)}</m:{kind}>"


def term(words):
    return f"<m:r><m:t>{words}</m:t></m:r>"


def field(*instruction, result=None):
    begin, middle, end = (f'<w:r><w:fldChar w:fldCharType="{each}"/></w:r>' for each in ("begin", "separate", "end"))
    code = "".join(each if each[0] == "<" else f"<w:r><w:instrText>{each}</w:instrText></w:r>" for each in instruction)
    return begin + code + (middle + run(result) if result else "") + end


def cell(words, properties):
    return f"<w:tcPr>{properties}</w:tcPr>{paragraph(words)}"


def drawing(inside, inches=1):
    side = inches * 914_400
    return f'<w:r><w:drawing><inline><extent cx="{side}" cy="{side}"/>{inside}</inline></w:drawing></w:r>'


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["10", run("6", RAISED), " units"], "10^6 units"),
        (["$500", run("1", styled("Note")), "."], "$500^1."),
        (["10", run("-", RAISED), run("6", RAISED)], "10^{-6}"),
        (["2", run("3", '<w:position w:val="8"/>'), "4"], "2^{3}4"),
        (["H", run("2", '<w:vertAlign w:val="subscript"/>'), "O"], "H_{2}O"),
        (["1", run("st", RAISED), " Acme", run("®", RAISED), " 10", run("2", RAISED)], "1st Acme® 10^2"),
        ([run("30", styled("Gone")), "60"], "~~30~~60"),
    ],
)
def test_pieces_that_look_apart_are_marked(pieces, expected):
    assert text(paragraph(*pieces), styles=style("Note", RAISED) + style("Gone", "<w:strike/>")) == expected


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (math("f", num="1", den="2"), "1/2"),
        (math("f", num="3", den="100"), "3/100"),
        (term("1") + math("f", num="1", den="2"), "1 1/2"),
        (math("f", num="a+b", den="2") + term("x"), "((a+b)/2)x"),
        (math("sSup", e=math("d", e="1+r"), sup="n-1"), "(1+r)^(n-1)"),
        (math("rad", e="2") + term("+") + math("rad", deg="3", e="8"), "√(2)+8^(1/3)"),
        (
            math("nary", naryPr='<m:chr m:val="∑"/>', sub="i=1", sup="n", e=math("sSub", e="x", sub="i")),
            "∑_(i=1)^n (x_i)",
        ),
    ],
)
def test_an_equation_keeps_its_structure(equation, expected):
    assert text(paragraph("Rate: ", f"<m:oMath>{equation}</m:oMath>")) == f"Rate: {expected}"


MICRO = {
    "typed": run("m", SYMBOL),
    "typed, in the private area": run("\uf06d", SYMBOL),
    "by its style": run("m", styled("Greek")),
    "inserted": '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>',
    "as a field": field('SYMBOL 109 \\f "Symbol"'),
}


@pytest.mark.parametrize("how", MICRO)
def test_a_microgram_is_no_milligram(how):
    assert text(paragraph("50 ", MICRO[how], "g"), styles=style("Greek", SYMBOL)) == "50 µg"


def test_a_symbol_that_is_not_known_is_noted_and_never_sent_as_a_letter():
    found, notes = read_docx(docx(paragraph("Call ", run("A", '<w:rFonts w:ascii="Webdings"/>'))))

    assert (found, "could not be read" in notes[0]) == ("Call \ufffd", True)


def test_a_merged_cell_belongs_to_each_of_its_rows_and_columns():
    rows = [
        row("Item", "2024", "2025"),
        row("Pen", "1", cell("900", '<w:vMerge w:val="restart"/>')),
        row("Ink", "", cell("", "<w:vMerge/>")),
        row(cell("Paper", '<w:gridSpan w:val="3"/>')),
        row("Pad", cell("25", '<w:gridSpan w:val="2"/>')),
    ]

    lines = ["| Pen | 1 | 900 |", "| Ink |  | 900 |", "| Paper |  |  |", "| Pad | 25 | 25 |"]
    assert text(table(*rows)).split("\n")[1:] == lines


@pytest.mark.parametrize(
    ("section", "settings", "shown"),
    [("", "", ["Usual"]), ("<w:titlePg/>", "", ["Usual", "First"]), ("", "<w:evenAndOddHeaders/>", ["Usual", "Even"])],
)
def test_only_the_headers_that_are_switched_on_are_sent(section, settings, shown):
    links = {"default": "header", "first": "header2", "even": "header3"}
    named = "".join(f'<w:headerReference w:type="{pages}" r:id="{link}"/>' for pages, link in links.items())
    parts = {"header": paragraph("Usual"), "header2": paragraph("First"), "header3": paragraph("Even")}
    first = paragraph("Body", properties=f"<w:sectPr>{named}</w:sectPr>")

    found = text(first, f"<w:sectPr>{section}</w:sectPr>", settings=settings, footer=paragraph("Unused"), **parts)

    assert found.split("\n\n") == [*(f"[Header] {each}" for each in shown), "Body"]


def test_text_that_its_style_hides_is_left_out_unless_it_is_shown_again():
    styles = style("Hidden", "<w:vanish/>") + style("Aside", "", '<w:basedOn w:val="Hidden"/>')
    aside = paragraph("no", run("Shown", '<w:vanish w:val="0"/>'), properties='<w:pStyle w:val="Aside"/>')
    cited = '<w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="2"/></w:r>'
    footnotes = f'<w:footnote w:id="2">{paragraph("no")}</w:footnote>'

    content = docx(paragraph("Fee", run("no", styled("Aside")), cited), aside, styles=styles, footnotes=footnotes)

    assert read_docx(content) == ("Fee\n\nShown", HIDDEN)


def test_white_text_is_left_out_unless_something_may_lie_behind_it():
    white, shaded = paragraph("Fee", run(" 900", WHITE)), '<w:shd w:val="clear" w:fill="000080"/>'

    assert read_docx(docx(white)) == ("Fee", HIDDEN)
    assert text(table(row(white)), paragraph(run("Title", WHITE), properties=shaded)) == "| Fee 900 |\n\nTitle"
    assert text(white, header=paragraph("<w:r><w:drawing><anchor ></anchor></w:drawing></w:r>")) == "Fee 900"


def test_a_field_gives_its_result_and_nothing_of_its_instruction():
    assert text(paragraph(field("IF ", field("REF kind", result="3"), ' = 3 "Lease"', result="Lease"))) == "Lease"


def test_what_text_cannot_carry_is_marked_and_noted():
    drawings = (
        drawing("<blip/>"),
        drawing("<chart/>"),
        drawing('<relIds r:dm="diagramData"/>'),
        "<w:r><w:object/></w:r>",
    )
    watermark = paragraph('<w:r><w:pict><shape><textpath string="DRAFT"/></shape></w:pict></w:r>')

    found, notes = read_docx(docx(paragraph("See ", *drawings), diagramData="<p><t>Board</t></p>", header=watermark))

    assert found == "[Header] DRAFT\n\nSee [Picture][Chart][Diagram][Embedded object]\n\nBoard"
    assert [note.split()[0] for note in notes] == ["pictures", "charts", "diagrams", "embedded"]


def test_scans_pasted_under_a_title_are_refused():
    with pytest.raises(Unreadable) as refusal:
        text(paragraph("Signed lease"), *[paragraph(drawing("<blip/>", inches=7))] * 3)

    assert (refusal.value.code, "mostly pictures" in refusal.value.reason) == ("document_has_no_text", True)


@pytest.mark.parametrize("around", ["{}", "<w:sdt><w:sdtContent>{}</w:sdtContent></w:sdt>", table(row("<w:p/>{}"))])
def test_a_long_table_takes_little_memory_wherever_it_stands(around):
    prices = table(*[row(*[cell("2.50", '<w:tcW w:w="900" w:type="dxa"/>')] * 8)] * 3000)

    found = read_document(docx(around.format(prices)), "a.docx", "text", memory_bytes=32 * limits.MB)

    assert (found.fault, found.text.count("2.50")) == (None, 24_000)


def test_white_text_that_is_kept_is_noted_unless_it_is_plainly_on_a_colour():
    white, shading = paragraph("Fee", run(" 900", WHITE)), '<w:tcPr><w:shd w:val="clear" w:fill="000080"/></w:tcPr>'

    assert read_docx(docx(table(row(white))))[1] == ["some text that may not be visible on the page was kept."]
    assert read_docx(docx(table(row(shading + white))))[1] == []


def test_what_may_be_a_redlines_insertion_is_noted_and_a_link_is_not():
    blue, underlined = '<w:color w:val="0000FF"/>', '<w:u w:val="double"/>'
    inserted, struck = run("60", blue + underlined), run("30", "<w:strike/>")

    def is_noted(*runs):
        return any("redline" in note for note in read_docx(docx(paragraph("Pay within ", *runs)))[1])

    assert is_noted(inserted)
    assert is_noted(run("60", underlined), struck)
    assert is_noted(struck, run("60", blue))
    assert not is_noted(f"<w:hyperlink>{inserted}</w:hyperlink>", run("Terms", underlined), run("Title", blue))
