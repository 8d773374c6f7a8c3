import json

import pytest
import shimmed
from places import GPUSHIM, fetched


@pytest.fixture
def home(tmp_path):
    """The variables of a user who has nothing but what simgpu supplies."""
    return {"HOME": tmp_path, "XDG_DATA_HOME": "", "PATH": "/nonexistent", "VIRTUAL_ENV": ""}


@pytest.fixture
def disassemblers():
    return {"GPUSHIM_LIBRARIES": f"{fetched('binutils')}:{fetched('nvdisasm-12.9')}"}


@pytest.fixture
def selftest(home):
    def run(sim, *words, command=GPUSHIM, **variables):
        return shimmed.run(command, "selftest", *words, sim=sim, preload=None, env=home | variables)

    return run


@pytest.fixture
def findings(selftest):
    """The JSON, with the exit status, and by result the families that have it."""

    def run(sim, *words, **options):
        done = selftest(sim, "--json", *words, **options)
        found = json.loads(done.out) | {"status": done.status}
        found["families"] = {
            result: {one["family"] for one in found["checks"] if one["result"] == result}
            for result in ("passed", "failed", "skipped")
        }
        found["failures"] = [one for one in found["checks"] if one["result"] == "failed"]
        return found

    return run
