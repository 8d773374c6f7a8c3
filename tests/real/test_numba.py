"""numba-cuda from PyPI, which links each kernel into machine code with nvJitLink."""

from pathlib import Path

import pytest
import shimmed
from places import SHIM, fetched

PROGRAM = Path(__file__).parent / "programs" / "with_numba.py"
CHECKS = ["product", "histogram", "sine", "host array", "linked", "linked with LTO"]


@pytest.mark.parametrize(("sm", "preload"), [(60, None), (80, SHIM)])
def test_its_kernels_give_numpy_s_results_and_need_no_repair(sm, preload, tmp_path):
    python = fetched("numba-cuda") / "bin/python"
    machine = f"--gpu sm_{sm} --driver 12.9 --libraries"
    # An empty cache, so that no earlier run has left the kernels' PTX there.
    done = shimmed.run(
        python, PROGRAM, sim=machine, preload=preload, env={"SIMGPU_CACHE": tmp_path}
    )
    expected = [f"capability {sm // 10} 0", *(f"{check} True" for check in CHECKS)]
    assert done.out.splitlines() == expected, done.err
    assert (done.status, done.messages) == (0, [])
    assert "simgpu:" not in done.err
