"""The text of a DOCX file as Word shows it with every change accepted. Runs in the child process only.

Converters such as mammoth leave out headers, footers, equations and the numbers of clauses, and hold the whole
document in memory, so this reads the XML itself.
"""

from llmjobs.documents.docx.body import TRACKED
from llmjobs.documents.docx.document import read_docx

__all__ = ["TRACKED", "read_docx"]
