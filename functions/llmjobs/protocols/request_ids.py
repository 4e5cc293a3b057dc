"""The id by which a provider knows a request, and which its support asks for."""

import re
from collections.abc import Mapping

USUAL_HEADER = "x-request-id"
# Anthropic's, Bedrock's, OpenAI's and that of most who copy it, Azure's gateway's, and Mistral's.
_HEADERS = ("request-id", "x-amzn-requestid", USUAL_HEADER, "apim-request-id", "mistral-correlation-id")
# That of an error in an Anthropic batch, and the only id that Gemini gives.
_FIELDS = ("request_id", "responseId")
# It goes into rows and logs, which must not take whatever a provider sends.
_ID = re.compile(r"[\w.:=+/-]{1,100}", re.ASCII)


def request_id_in(headers: Mapping[str, str], body: object = None) -> str | None:
    found = (*map(headers.get, _HEADERS), *(map(body.get, _FIELDS) if isinstance(body, dict) else ()))
    return next((each for each in found if isinstance(each, str) and _ID.fullmatch(each)), None)
