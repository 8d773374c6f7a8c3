"""Runs programs under simgpu."""

import os
import subprocess

from places import SIMGPU


def simulate(options, *command, env=None, **arguments):
    """Runs `command` with simgpu's `options`, a list or a string of words."""
    options = options.split() if isinstance(options, str) else options
    return subprocess.run(
        [SIMGPU, *options, "--", *command],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        **arguments,
    )
