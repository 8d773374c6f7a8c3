"""What the tests of this folder share."""

import subprocess
from pathlib import Path

import pytest


def files(event, role):
    """The names of an event's libraries that have this role."""
    return [Path(one["file"]).name for one in event["libraries"] if one["role"] == role]


def needs_none_installed(soname):
    cached = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    if soname in cached or any(Path("/usr/local").glob(f"cuda*/lib64/{soname}")):
        pytest.skip(f"this machine has a {soname}, which the shim would find")
