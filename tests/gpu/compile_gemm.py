"""Gathers what checks_gemm.py runs: compile_gemm.py NVCC FOLDER."""

import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

for client in (HERE / "gemm_client.py", HERE.parent / "blas" / "programs" / "blas_client.py"):
    shutil.copy(client, sys.argv[2])
