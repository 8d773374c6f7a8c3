"""What the first event of a trace says of its process."""

import subprocess

from mocked import FOLDER, script
from places import SHIM


def test_it_names_the_other_preloads_and_the_build_ids():
    other, driver = FOLDER / "libsoak_second_shim.so", FOLDER / "libcuda.so.1"
    (process,) = script("fail()", preload=f"{other} {SHIM}:libm.so.6").of("process")
    assert process["preloads"][:2] == [str(other), "libm.so.6"]
    for path in (SHIM, driver):
        notes = subprocess.check_output(["readelf", "--notes", path], text=True)
        assert process["build_ids"][str(path)] == notes.split("Build ID: ")[1].split()[0]
