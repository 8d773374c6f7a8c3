"""The manual against the code."""

import json
import re

import pytest
import schema
from fastjsonschema import JsonSchemaException
from places import SOURCE

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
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
    text = (SOURCE / "docs/trace.md").read_text()
    assert names == schema.SCHEMA["definitions"][kind]["enum"]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_setting_is_in_the_table():
    read = set(re.findall(r'"(GPUSHIM_\w+)"', (SOURCE / "shim/trace/settings.cpp").read_text()))
    assert read == set(
        re.findall(r"^\| `(GPUSHIM_\w+)`", (SOURCE / "docs/usage.md").read_text(), re.M)
    )


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (
                page,
                path,
                anchor,
            )
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []
