import codecs

import pytest

from llmjobs import limits
from llmjobs.documents import reading
from llmjobs.documents.docx import TRACKED, read_docx
from llmjobs.documents.pdf import read_pdf
from tests.support.documents import DELETED, PNG, REDLINED, SCAN, docx, paragraph, pdf, row, run, table, zipped

OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


def read(content, name="file", mode="text", memory_mb=192):
    return reading.read_document(content, name, mode, memory_bytes=memory_mb * limits.MB)


def blocks(*inside, **parts):
    return read_docx(docx(*inside, **parts))[0].split("\n\n")


def level(depth, style, text, more=""):
    rules = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/>{more}'
    return f'<w:lvl w:ilvl="{depth}">{rules}</w:lvl>'


def numbering(*levels, more=""):
    scheme = f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>'
    return f'{scheme}<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>{more}'


def item(text, depth=0, list_id=1, more=""):
    place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
    return paragraph(text, properties=place + more)


def test_tracked_changes_are_accepted_in_the_body_and_in_tables():
    moved = paragraph(f"<w:moveFrom>{run('Old place.')}</w:moveFrom>", f"<w:moveTo>{run('New place.')}</w:moveTo>")
    rows = table(row("Terms", REDLINED), row("Dropped", "row", properties="<w:del/>"), row("a|b", "c"))

    text, notes = read_docx(docx(REDLINED, rows, moved))

    assert text == "Pay within 60 days\n\n| Terms | Pay within 60 days |\n| a\\|b | c |\n\nNew place."
    assert notes == [TRACKED]


def test_a_clean_document_has_no_notes():
    assert read_docx(docx(paragraph("Plain."))) == ("Plain.", [])


def test_an_insertion_that_was_then_deleted_is_gone():
    assert blocks(paragraph("Fee", f"<w:ins>{DELETED}</w:ins>")) == ["Fee"]


def test_clauses_keep_the_numbers_that_word_shows():
    rules = numbering(
        level(0, "upperRoman", "Article %1"),
        level(1, "decimalZero", "%1.%2", "<w:isLgl/>"),
        level(2, "lowerLetter", "(%3)"),
        level(3, "bullet", "x"),
    )
    depths = [0, 1, 2, 2, 3, 1, 2, 0, 1]

    found = blocks(*(item("T", depth) for depth in depths), numbering=rules)

    labels = ["Article I", "1.01", "(a)", "(b)", "      -", "1.02", "(a)", "Article II", "2.01"]
    assert found == [f"{label} T" for label in labels]


def test_a_deleted_clause_takes_no_number_and_a_deleted_paragraph_end_joins_two():
    ended = "<w:rPr><w:del/></w:rPr>"
    clauses = [item("One"), item(DELETED, more=ended), item("Two ", more=ended), item("goes on")]

    assert blocks(*clauses, numbering=numbering(level(0, "decimal", "%1."))) == ["1. One", "2. Two goes on"]


def test_numbers_come_through_styles_and_start_again_where_a_list_says_so():
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    rules = numbering(
        level(0, "decimal", "%1."), more=f'<w:num w:numId="2"><w:abstractNumId w:val="0"/>{again}</w:num>'
    )
    styles = (
        '<w:style w:styleId="Base"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        '<w:style w:styleId="Clause"><w:basedOn w:val="Base"/></w:style>'
    )
    style = '<w:pStyle w:val="Clause"/>'
    clauses = [paragraph("A", properties=style), item("none", 0, 0, style), item("B"), item("C", 0, 2), item("D", 0, 2)]

    assert blocks(*clauses, numbering=rules, styles=styles) == ["1. A", "none", "2. B", "1. C", "2. D"]


def test_headers_footers_notes_text_boxes_and_content_controls_are_kept():
    box = f"<w:txbxContent>{paragraph('In a box.')}</w:txbxContent>"
    twice = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    cited = '<w:r><w:footnoteReference w:id="7"/></w:r><w:r><w:endnoteReference w:id="7"/></w:r>'

    found = blocks(
        paragraph("Fee", cited, f"<w:r>{twice}</w:r>"),
        f"<w:sdt><w:sdtContent>{paragraph('Acme Ltd')}</w:sdtContent></w:sdt>",
        header=paragraph("Draft 3"),
        footer=paragraph("Confidential"),
        footnotes=f'<w:footnote w:id="7">{paragraph("Net of tax.")}</w:footnote>',
        endnotes=f'<w:endnote w:id="7">{paragraph("In euros.")}</w:endnote>',
    )

    notes = ["[^1]: Net of tax.", "[^2]: In euros."]
    assert found == ["[Header] Draft 3", "Fee[^1][^2]", "In a box.", "Acme Ltd", *notes, "[Footer] Confidential"]


def test_ticked_boxes_and_struck_text_keep_their_meaning_and_hidden_text_is_left_out():
    field = "<w:r><w:fldChar><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:fldChar></w:r>"
    code = "<w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r>"
    symbol = '<w:r><w:sym w:font="Wingdings" w:char="F0A8"/></w:r>'
    line = paragraph(field, code, " Yes ", symbol, " No ", run("never", "<w:strike/>"), run("aside", "<w:vanish/>"))

    assert read_docx(docx(line)) == ("☒ Yes ☐ No ~~never~~", ["hidden text was left out."])


def test_merged_and_nested_cells_stay_in_their_columns():
    wide = f'<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>{paragraph("Wide")}'
    nested = paragraph("x") + table(row("y"))

    assert blocks(table(row(wide, "c"), row("a", "b", nested))) == ["| Wide |  | c |\n| a | b | x<br>\\| y \\| |"]


def test_a_pdf_gives_its_text_by_page_with_what_was_typed_into_its_form():
    assert read_pdf(pdf("One\nTwo", "Three")) == ("[Page 1]\nOne\nTwo\n\n[Page 2]\nThree", [])
    assert "Acme Ltd" in read_pdf(pdf("Name:", typed_in="Acme Ltd"))[0]


def test_half_a_character_in_a_pdf_becomes_the_replacement_character():
    assert read(pdf("aXb", to_unicode="<58> <D83D>")).text == "[Page 1]\na\ufffdb"


def test_a_scanned_page_among_others_is_marked_for_the_model_and_noted():
    text, notes = read_pdf(pdf("One", SCAN, "Three"))

    assert "[Page 2]\n[This page is a picture" in text
    assert notes == ["its text lacks the pages that are pictures (2)."]


def test_a_scan_is_fine_for_a_provider_that_takes_pdfs():
    found = read(pdf(SCAN, SCAN), mode="native")

    assert (found.media_type, found.pages, found.fault) == ("application/pdf", 2, None)
    assert read(pdf(SCAN, SCAN)).pages == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    content = f"# naïve 契約{line_end}{line_end}%PDF-1.4 🙂{line_end}".encode(encoding)

    assert read(content, "A.MD").text == "# naïve 契約\n\n%PDF-1.4 🙂"


def test_the_limit_on_text_does_not_depend_on_how_it_was_saved(monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_TEXT_BYTES", 100)

    assert read(("a" * 90).encode("utf-16")).text == "a" * 90
    assert read(("契" * 40).encode("utf-16")).code == "document_too_large"


def test_the_content_decides_and_not_the_name():
    assert read(pdf("One"), "a.docx").text == "[Page 1]\nOne"
    assert read(docx(paragraph("One")), "a.doc").text == "One"
    assert read(b"\r\n" + pdf("One"), "A.PDF").text == "[Page 1]\nOne"
    assert read(PNG, "a.pdf").media_type == "image/png"


UNREADABLE = {
    "locked pdf": (pdf("One", locked=True), "a.pdf", "document_encrypted", "password"),
    "locked docx": (OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "a.docx", "document_encrypted", "password"),
    "cut pdf": (pdf("One", "Two")[:-300], "a.pdf", "document_unreadable", "cut short"),
    "pdf cut in an update": (pdf("One") + b"9 0 obj\n<< /Len", "a.pdf", "document_unreadable", "cut short"),
    "broken pdf": (b"%PDF-1.4\nnothing\n%%EOF", "a.pdf", "document_unreadable", "damaged"),
    "cut docx": (docx(paragraph("One"))[:-60], "a.docx", "document_unreadable", "cut short"),
    "broken xml": (docx("<w:p>"), "a.docx", "document_unreadable", "damaged"),
    "imported part": (docx(paragraph("One"), "<w:altChunk/>"), "a.docx", "document_unreadable", "Open it in Word"),
    "error page": (b"<html>Please sign in</html>", "a.pdf", "document_unreadable", "named .pdf"),
    "scan": (pdf(SCAN), "a.pdf", "document_has_no_text", "OCR"),
    "stamped scan": (pdf((SCAN, "Envelope 12"), (SCAN, "Envelope 12")), "a.pdf", "document_has_no_text", "OCR"),
    "empty docx": (docx(paragraph(" "), header=paragraph("Logo")), "a.docx", "document_has_no_text", "no text"),
    "blank text": (codecs.BOM_UTF8 + b" \r\n", "a.txt", "document_has_no_text", "no text"),
    "doc": (OLD_OFFICE, "a.doc", "document_unsupported", "Save it as DOCX"),
    "rtf": (rb"{\rtf1 One}", "a.rtf", "document_unsupported", "Save it as DOCX"),
    "xlsx": (docx(main="xl/workbook.xml"), "a.xlsx", "document_unsupported", "spreadsheet"),
    "zip": (zipped({"a.txt": "One"}), "a.docx", "document_unsupported", "archive"),
    "windows-1252": ("naïve £5".encode("cp1252"), "a.txt", "document_unsupported", "UTF-8"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_document_that_cannot_be_read_says_why(case):
    content, name, code, words = UNREADABLE[case]

    found = read(content, name)

    assert (found.code, found.text) == (code, None)
    assert words in found.fault


def test_a_zip_bomb_is_refused_before_it_is_unpacked():
    bomb = zipped({"_rels/.rels": b" " * (limits.DOCX_XML_BYTES + 1)})

    assert read(bomb, memory_mb=64).code == "document_too_large"


def test_a_document_that_takes_too_much_memory_ends_only_its_own_process():
    greedy = pdf(b"BT /F 10 Tf " + b"(a) Tj " * 600_000 + b"ET")

    assert read(pdf("One"), memory_mb=64).text
    assert "ran out of memory" in read(greedy, memory_mb=64).fault


def test_a_document_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(reading, "PARSE_SECONDS", 0.001)

    assert "took more than" in read(pdf("One")).fault
