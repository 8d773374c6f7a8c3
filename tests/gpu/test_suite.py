"""The GPU suite's own logic, rehearsed on simgpu with its runtime in place of NVIDIA's."""

import runpy
import shutil

import nvcc
import shimmed
from places import SHIM, SOURCE

HERE = SOURCE / "tests" / "gpu"


def test_the_suite_passes_on_the_simulated_gpu_and_fails_without_the_shim(tmp_path):
    recipes = runpy.run_path(str(HERE / "compile_repairs.py"))
    for name, (sources, flags) in recipes["PROGRAMS"].items():
        for runtime in recipes["RUNTIMES"]:
            shutil.copy(
                nvcc.program(sources, *flags, runtime=runtime), tmp_path / f"{name}-{runtime}"
            )
    for path in (
        HERE / "run",
        HERE / "suite.py",
        HERE / "harness.py",
        HERE / "checks_repairs.py",
        recipes["E2E"] / "cuda_client.py",
        SOURCE / "tools/demo/too_new.py",
    ):
        shutil.copy(path, tmp_path)

    def suite(chosen):
        return shimmed.run(tmp_path / "run", chosen, sim="--gpu sm_90 --driver 13.4", preload=None)

    assert suite("demo").out.endswith("0 passed, 1 failed, 0 skipped\n")
    shutil.copy(SHIM, tmp_path)
    done = suite("^repairs (?!selftest|pytorch)")
    assert done.out.endswith("25 passed, 0 failed, 0 skipped\n"), done.out
