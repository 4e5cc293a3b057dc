import re
from pathlib import Path
from urllib.parse import urljoin

import pytest

from llmjobs.api.routes import console as routes

STATIC = Path(routes.__file__).parents[2] / "console" / "static"


def assets_of(client, path):
    return [urljoin(path, link) for link in re.findall(r'(?:href|src)="([^"]+)"', client.get(path).text)]


@pytest.mark.parametrize("path", ["/console", "/console/"])
def test_the_page_needs_no_key_and_is_always_fresh_while_its_files_are_kept(world, path):
    anyone = world.client()
    page, assets = anyone.get(path), [anyone.get(link) for link in assets_of(anyone, path)]

    assert (page.status_code, page.headers["cache-control"]) == (200, "no-store")
    assert page.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in page.headers["content-security-policy"]
    assert {(each.status_code, each.headers["cache-control"].split()[-1]) for each in assets} == {(200, "immutable")}


def test_only_this_deployments_own_files_are_served(world):
    anyone = world.client()
    folder = assets_of(anyone, "/console")[0].rpartition("/")[0]

    for path in ("/console/0123456789ab/main.js", f"{folder}/routes.py", f"{folder}/..%2Froutes.py"):
        reply = anyone.get(path)
        assert (reply.status_code, reply.headers["cache-control"]) == (404, "no-store")


def test_no_file_parses_markup_or_names_an_outside_address():
    text = "".join(file.read_text("utf-8") for file in STATIC.rglob("*.*"))

    assert not re.findall(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(", text)
    assert set(re.findall(r"https?://[^\s\"']+", text)) == {"http://www.w3.org/2000/svg"}
