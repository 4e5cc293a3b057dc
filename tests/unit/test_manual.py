import os
import re
from pathlib import Path

from llmjobs.api.app import all_routes

PROJECT = Path(__file__).parents[2]
PAGES = [*PROJECT.glob("*.md"), *(PROJECT / "docs").rglob("*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def target(link, source):
    path = link.partition("#")[0]
    return Path(os.path.normpath(source.parent / path)) if path else source


def resolves(link, source):
    file, anchor = target(link, source), link.partition("#")[2]
    return file.exists() and (not anchor or anchor in anchors(file))


def test_every_relative_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]

    assert found
    assert [f"{page.relative_to(PROJECT)}: {link}" for page, link in found if not resolves(link, page)] == []


def test_every_page_that_the_source_points_to_exists():
    files = [file for folder in ("cli", "functions", "infra") for file in (PROJECT / folder).rglob("*.py")]
    files.append(PROJECT / "llmjobs.example.toml")
    pointers = {link for file in files for link in re.findall(r"docs/[\w/-]+\.md#?[\w-]*", file.read_text("utf-8"))}

    assert pointers
    assert [link for link in pointers if not resolves(link, PROJECT / "README.md")] == []


def test_the_readme_leads_to_every_page():
    readme = PROJECT / "README.md"

    assert set((PROJECT / "docs").rglob("*.md")) - {target(link, readme) for link in links(readme)} == set()


def test_the_api_page_lists_every_path():
    rows = (PROJECT / "docs/reference/api.md").read_text("utf-8").partition("## All paths")[2].splitlines()
    listed = [set(re.findall(r"`(\w+)`", row)) for row in rows]
    paths = {route.path for route in all_routes() if route.path.startswith("/v1/")}
    parts = {path: {part for part in path.split("/")[2:] if "{" not in part} for path in paths}

    assert paths
    assert [path for path in paths if not any(parts[path] <= row for row in listed)] == []
