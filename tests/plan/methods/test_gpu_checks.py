"""The GPU suite's checks of machine code, rehearsed. Those of an old runtime need a real driver."""

import runpy
import shutil

import shimmed
from client import PROGRAMS, kernels
from nvcc import ptx_for
from places import SHIM, SOURCE, fetched

GPU = SOURCE / "tests" / "gpu"


def test_the_checks_pass_on_a_simulated_sm_86(tmp_path):
    for name, flags in runpy.run_path(str(GPU / "compile_older.py"))["CUBINS"].items():
        shutil.copy(kernels("cubin", *flags), tmp_path / f"{name}.cubin")
    for name in ("run", "suite.py", "harness.py", "checks_repairs.py", "checks_older.py"):
        shutil.copy(GPU / name, tmp_path)
    for path in (SHIM, PROGRAMS / "cuda_client.py", fetched("binutils") / "bin" / "nvdisasm"):
        (tmp_path / path.name).symlink_to(path)
    sim = f"--gpu sm_86 --cubin-ptx {kernels('ptx', *ptx_for(89))}"
    done = shimmed.run(tmp_path / "run", "^older (kept|sibling)", sim=sim, preload=None)
    assert done.out.endswith("2 passed, 0 failed, 0 skipped\n"), done.out
