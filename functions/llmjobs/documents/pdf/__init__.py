"""PDFs, through PDFium. Runs in the child process only.

PDFium gives characters and where they are. What their places mean, such as which label a value belongs to, is here.
"""

from llmjobs.documents.pdf.document import count_pages, notes_if_sent_whole, read_pdf

__all__ = ["count_pages", "notes_if_sent_whole", "read_pdf"]
