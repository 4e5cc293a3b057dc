"""A whole PDF: its pages' text, or the reason that the text is not the document."""

import re
from collections import Counter

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.pdf.page import FILES, GARBLED, Page, read_page
from llmjobs.documents.unreadable import NO_TEXT, Unreadable, check_length

_DAMAGED = "is a damaged PDF. Export it again."
_NATIVE = 'or use a provider with documents = "native".'
_LISTED_PAGES = 10
# A page that says only which program to open the file in is shorter than this.
_COVER_CHARS = 1000


def count_pages(content: bytes) -> int:
    return len(_open(content))


def read_pdf(content: bytes) -> tuple[str, list[str]]:
    """The text, and notes on what it lacks."""
    document = _open(content)
    document.init_forms()
    pages, size = [], 0
    for index in range(len(document)):
        try:
            pages.append(read_page(document, index))
        except pypdfium2.PdfiumError:
            raise Unreadable(f"{_DAMAGED} Page {index + 1} cannot be read.") from None
        check_length(size := size + len(pages[-1].text))
    _refuse_a_cover(document, content, pages)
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


def _refuse_a_cover(document: pypdfium2.PdfDocument, content: bytes, pages: list[Page]) -> None:
    """Some PDFs have only a page that stands in for their content."""
    is_cover = len(pages) == 1 and len(pages[0].text) < _COVER_CHARS and not pages[0].has_fields
    form = document.get_formtype()
    if form == raw.FORMTYPE_XFA_FULL or (form == raw.FORMTYPE_XFA_FOREGROUND and is_cover):
        reason = "is a dynamic XFA form, whose content is not in its pages. Print it to PDF from Adobe Reader."
        raise Unreadable(reason, NO_TEXT)
    names = [document.get_attachment(index).get_name().lower() for index in range(document.count_attachments())]
    holds_documents = any(name.endswith((".pdf", ".docx", ".doc")) for name in names)
    if names and is_cover and (holds_documents or re.search(rb"/Collection\b", content)):
        raise Unreadable("is a portfolio: a cover page with files inside it. Attach those files themselves.", NO_TEXT)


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
