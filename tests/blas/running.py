"""Runs many cases in one process on simgpu."""

import json
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import shimmed
from places import SHIM

MULTIPLY = Path(__file__).parent / "programs" / "multiply.py"
RETRY, CONVERT, KERNEL = "cublas-retry", "cublas-convert", "cublas-kernel"


@dataclass
class Outcome:
    cases: list
    statuses: list  # a sentence where a result was wrong
    run: shimmed.Run
    log: list  # simgpu's, each line as its words

    def assert_all_right(self):
        wrong = [
            f"{status}: {case}"
            for case, status in zip(self.cases, self.statuses, strict=True)
            if status != 0
        ]
        assert not wrong, "\n".join(
            [f"{len(wrong)} of {len(self.cases)} failed", *wrong[:6], self.run.err[-1500:]]
        )

    def calls(self, *parts):
        """The log's lines for the functions with any of these in their names."""
        return [line for line in self.log if any(part in line[0] for part in parts)]

    @property
    def products(self):
        return [
            line for line in self.log if "gemm" in line[0].lower() or line[0] == "cublasLtMatmul"
        ]

    @property
    def scratch_sizes(self):
        allocations = self.calls("cuMemAllocAsync", "cuMemAllocFromPoolAsync")
        return [int(line[2].removeprefix("bytes=")) for line in allocations if line[1] == "0"]


def script(text, *arguments, sim, **options):
    """Runs Python code that has all of blas_client's names."""
    code = "import sys; from blas_client import *\n" + text
    done = shimmed.run(
        sys.executable, "-SBc", code, *arguments, sim=sim, cwd=MULTIPLY.parent, **options
    )
    assert done.status == 0, done.err
    return done


def multiply(cases, gpu, cublas="12", *, options="", preload=SHIM, env=None, **variables):
    """Other keywords are the shim's settings: repair="all" sets GPUSHIM_REPAIR."""
    env = (env or {}) | {f"GPUSHIM_{name.upper()}": value for name, value in variables.items()}
    with tempfile.NamedTemporaryFile("r") as log:
        run = shimmed.run(
            *(sys.executable, "-B", MULTIPLY, cublas.split(".")[0]),
            sim=f"--gpu sm_{gpu} --cublas {cublas} --log {log.name} {options}",
            preload=preload,
            env={"OPENBLAS_NUM_THREADS": 1, **env},
            input=json.dumps([asdict(case) for case in cases]),
        )
        assert run.status == 0, run.err
        return Outcome(cases, json.loads(run.out), run, [line.split() for line in log])
