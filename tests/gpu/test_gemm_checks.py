"""checks_gemm.py, rehearsed on simgpu and its cuBLAS."""

import shutil
import subprocess
import sys

import shimmed
from places import SHIM, SOURCE

HERE = SOURCE / "tests" / "gpu"


def test_the_checks_pass_on_simgpu_measure_nothing_there_and_fail_without_the_shim(tmp_path):
    subprocess.run([sys.executable, HERE / "compile_gemm.py", "", tmp_path], check=True)
    for name in (
        "run",
        "suite.py",
        "harness.py",
        "checks_gemm.py",
        "../e2e/programs/cuda_client.py",
    ):
        shutil.copy(HERE / name, tmp_path)

    def suite(chosen):
        return shimmed.run(
            tmp_path / "run", chosen, sim="--gpu sm_120 --cublas 13", preload=None
        ).out

    assert suite("odd-lda|kernel.*graph").endswith("0 passed, 2 failed, 0 skipped\n")
    shutil.copy(SHIM, tmp_path)
    output = suite("refused|convert.*Lt|kernel.*(f64|graph)|retry.*i8|speed")
    assert output.endswith("10 passed, 0 failed, 5 skipped\n"), output
    assert output.count("not measured") == 3
