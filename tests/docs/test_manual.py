"""The manual against the code."""

import json
import re
import subprocess

import pytest
import schema
from fastjsonschema import JsonSchemaException
from places import GPUSHIM, SOURCE

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").rglob("*.md"))]
USERS_TEXT = "".join(page.read_text() for page in (SOURCE / "docs").glob("*.md"))
RELEASED = (SOURCE / "tests/gpushim/schema-1.jsonl").read_text().splitlines()


def test_the_schema_takes_the_first_released_format():
    assert len({schema.checked(line)["event"] for line in RELEASED}) == 6


@pytest.mark.parametrize(
    "change", [{"cause": "bad luck"}, {"surprise": 1}, {"status": 209}, {"event": "call"}]
)
def test_the_schema_refuses_an_event_that_is_wrong(change):
    with pytest.raises(JsonSchemaException):
        schema.checked(json.dumps(json.loads(RELEASED[1]) | change))


@pytest.mark.parametrize("kind", ["cause", "method"])
def test_every_cause_and_method_is_in_the_schema_and_explained(kind):
    names = re.findall(
        rf'{kind.title()} k\w+ = "(.*)"', (SOURCE / "shim/plan/names.hpp").read_text()
    )
    text = (SOURCE / "docs/reference.md").read_text()
    assert names == schema.SCHEMA["definitions"][kind]["enum"]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_setting_is_in_the_table():
    read = set(re.findall(r'"(GPUSHIM_\w+)"', (SOURCE / "shim/trace/settings.cpp").read_text()))
    assert read == set(
        re.findall(r"^\| `(GPUSHIM_\w+)`", (SOURCE / "docs/reference.md").read_text(), re.M)
    )


def test_the_users_pages_stay_short():
    assert len(USERS_TEXT.split()) <= 9000


def options_of(*command):
    """Those in the help of a command and of its subcommands."""
    text = subprocess.check_output([GPUSHIM, *command, "--help"], text=True)
    found = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.M))
    listed = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\w+)", listed, re.M):
        found |= {" ".join(["gpushim", *command, name]), *options_of(*command, name)}
    return found


def test_the_users_pages_have_every_command_and_option():
    names = options_of()
    assert {"gpushim pack check", "--against"} <= names
    assert [name for name in names if not re.search(rf"{name}(?![\w-])", USERS_TEXT)] == []


def fields_in(node):
    if isinstance(node, dict):
        return set(node.get("properties", ())) | fields_in(list(node.values()))
    return set().union(*map(fields_in, node)) if isinstance(node, list) else set()


def test_every_field_of_a_trace_is_described():
    text = (SOURCE / "docs/internals/trace.md").read_text()
    fields = fields_in(schema.SCHEMA)
    assert "jit_log" in fields
    assert [name for name in fields if f"`{name}`" not in text] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (
                page,
                path,
                anchor,
            )


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("docs/internals/README.md", "docs/internals")]
)
def test_every_page_is_listed(index, folder):
    index = SOURCE / index
    links = [page.relative_to(index.parent) for page in (SOURCE / folder).glob("*.md")]
    assert [
        link for link in links if link.name != index.name and f"({link})" not in index.read_text()
    ] == []


def test_every_page_that_the_source_names_exists():
    folders = ["cmake", "examples", "include", "shim", "tests", "tools"]
    named = {
        page.decode()
        for folder in folders
        for path in (SOURCE / folder).rglob("*")
        if path.is_file()
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())
    }
    named.discard("docs/build.md")  # llama.cpp's
    assert "docs/packs.md" in named
    assert [page for page in named if not (SOURCE / page).exists()] == []
