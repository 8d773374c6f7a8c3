"""Every event that a test reads is checked against the published schema."""

import json
from functools import cache

import fastjsonschema
from places import SOURCE

SCHEMA = json.loads((SOURCE / "docs" / "trace.schema.json").read_text())


@cache
def validator():
    return fastjsonschema.compile(SCHEMA)


def checked(line):
    return validator()(json.loads(line))
