"""A whole PDF: its pages' text, or the reason that the text is not the document."""

import re
from collections import Counter
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.pdf.page import FILES, GARBLED, Page, read_page
from llmjobs.documents.unreadable import NO_TEXT, Unreadable, check_length

_DAMAGED = "is a damaged PDF. Export it again."
_NATIVE = 'or use a provider with documents = "native".'
_LISTED_PAGES = 10
# A page that says only which program to open the file in is shorter than this.
_COVER_CHARS = 1000


class _Cover(NamedTuple):
    kind: str
    remedy: str


_XFA = _Cover("a dynamic XFA form", "Print it to PDF from Adobe Reader.")
_PORTFOLIO = _Cover("a portfolio", "Attach the files that are inside it.")


def count_pages(content: bytes) -> int:
    return len(_open(content))


def notes_if_sent_whole(content: bytes) -> list[str]:
    cover = _stands_in_for(_open(content), content)
    return [f"it is {cover.kind}, so the provider may see only its cover page. {cover.remedy}"] if cover else []


def read_pdf(content: bytes) -> tuple[str, list[str]]:
    """The text, and notes on what it lacks."""
    # Reading a page may flatten it, so this look takes a copy of its own.
    if cover := _stands_in_for(_open(content), content):
        raise Unreadable(f"is {cover.kind}, whose content is not in its pages. {cover.remedy}", NO_TEXT)
    document = _open(content)
    document.init_forms()
    pages, size = [], 0
    for index in range(len(document)):
        pages.append(_read(document, index))
        check_length(size := size + len(pages[-1].text))
    _refuse_if_mostly_lost(pages)
    text = "\n\n".join(f"[Page {number}]\n{page.text}" for number, page in enumerate(pages, 1))
    return text, _notes(pages, has_files=document.count_attachments() > 0)


def _open(content: bytes) -> pypdfium2.PdfDocument:
    # PDFium makes what it can of a file that was cut short, and would give part of a contract without a word.
    end = content.rfind(b"%%EOF")
    if end < 0 or re.search(rb"\d \d+ obj", content[end : end + 4096]):
        raise Unreadable("is a PDF that was cut short. Download or export it again.")
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("is protected by a password. Save a copy without one.", "document_encrypted") from None
        raise Unreadable(_DAMAGED) from None


def _stands_in_for(document: pypdfium2.PdfDocument, content: bytes) -> _Cover | None:
    """Some PDFs have only a cover page, in the place of their content."""
    form = document.get_formtype()
    if form == raw.FORMTYPE_XFA_FULL:
        return _XFA
    names = [document.get_attachment(index).get_name().lower() for index in range(document.count_attachments())]
    holds_documents = any(name.endswith((".pdf", ".docx", ".doc")) for name in names)
    is_portfolio = names and (holds_documents or re.search(rb"/Collection\b", content))
    if len(document) != 1 or not (is_portfolio or form == raw.FORMTYPE_XFA_FOREGROUND):
        return None
    page = _read(document, 0)
    if page.has_fields or len(page.text) > _COVER_CHARS:
        return None
    return _PORTFOLIO if is_portfolio else _XFA


def _read(document: pypdfium2.PdfDocument, index: int) -> Page:
    try:
        return read_page(document, index)
    except pypdfium2.PdfiumError:
        raise Unreadable(f"{_DAMAGED} Page {index + 1} cannot be read.") from None


def _refuse_if_mostly_lost(pages: list[Page]) -> None:
    causes = Counter(page.lost for page in pages if page.text)
    whole = causes.pop(None, 0)
    if whole and whole >= causes.total():
        return
    if causes[GARBLED] * 2 > causes.total():
        raise Unreadable(f"has fonts that do not say which letters they draw. Run OCR on it, {_NATIVE}", NO_TEXT)
    raise Unreadable(f"has little or no text; it may be a scan. Run OCR on it, {_NATIVE}", NO_TEXT)


def _notes(pages: list[Page], *, has_files: bool) -> list[str]:
    numbers: dict[str, list[int]] = {}
    for number, page in enumerate(pages, 1):
        for lack in page.lacks:
            numbers.setdefault(lack, []).append(number)
    notes = [f"{lack.removesuffix('.')} ({_listed(lack, found)})." for lack, found in numbers.items()]
    return notes + ([f"{FILES}."] if has_files and FILES not in numbers else [])


def _listed(lack: str, numbers: list[int]) -> str:
    listed = ", ".join(map(str, numbers[:_LISTED_PAGES])) + (" and more" if numbers[_LISTED_PAGES:] else "")
    return listed if "pages" in lack else f"page{'s' * (len(numbers) > 1)} {listed}"
