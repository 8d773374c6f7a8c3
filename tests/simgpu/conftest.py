import json
import sys
from pathlib import Path

import pytest
from simulator import simulate

PROBE = Path(__file__).parent / "programs" / "probe.py"


@pytest.fixture
def probe():
    """Runs an action of programs/probe.py under simgpu, and gives its findings."""

    def run(options, *action, **arguments):
        done = simulate(options, sys.executable, "-S", PROBE, *action, **arguments)
        assert done.returncode == 0, done.stderr
        run.stderr = done.stderr
        return json.loads(done.stdout)

    return run
