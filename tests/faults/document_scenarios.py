"""A file's text, as the API and as a worker read it."""

from unittest.mock import patch

from llmjobs.documents import file_text
from tests.faults.openai_scenarios import store_file
from tests.support.documents import docx, paragraph


def text_of_a_file(world):
    short, long = store_file(world, b"Short."), store_file(world, docx(paragraph("Long.")))
    assert world.ask("GET", f"/v1/files/{short}/text").json()["text"] == "Short."
    with patch.object(file_text, "_API_SECONDS", 0.001):
        world.ask("GET", f"/v1/files/{long}/text")
        world.rest()
        assert world.ask("GET", f"/v1/files/{long}/text").json()["text"] == "Long."


ALL = [text_of_a_file]
