"""The GPU suite's checks of lifting, rehearsed on simgpu. tests/real has those that need PyTorch."""

import runpy
import shutil

import nvcc
import shimmed
from gpu_suite import GPU, lay_out


def test_the_checks_pass_on_a_simulated_h100(tmp_path):
    recipes = runpy.run_path(str(GPU / "compile_lifting.py"))
    natives = runpy.run_path(str(GPU / "compile_repairs.py"))["PROGRAMS"]
    for name, source in recipes["PROGRAMS"].items():
        shutil.copy(nvcc.program(source, recipes["MACHINE_CODE"]), tmp_path / f"lifted-{name}")
    for name in ("cub", "mistakes"):
        sources, flags = natives[name]
        shutil.copy(nvcc.program(sources, *flags), tmp_path / f"{name}-static")
    lay_out(tmp_path, "checks_lifting.py")
    chosen = "^lifting program (tiles|cub LAZY 62)"
    done = shimmed.run(tmp_path / "run", chosen, sim="--gpu sm_90 --driver 13.0", preload=None)
    assert done.out.endswith("4 passed, 0 failed, 0 skipped\n"), done.out
