"""Every function that a toolkit declares, or a real binary imports, has a wrapper."""

import re
import shutil
import subprocess
import sys

import pytest
from places import CUDA_INCLUDE, SHIM, SOURCE, fetched

# cuFFT and the others start with "cu" too, but not with a capital after it.
WRAPPED = re.compile(r"(cu|cuda|__cuda|cublas|cudnn|nvrtc)[A-Z]\w+")


def symbols(path, which):
    listing = subprocess.check_output(["nm", "-D", which, path], text=True)
    names = {line.split()[-1].split("@")[0] for line in listing.splitlines()}
    return {name for name in names if WRAPPED.fullmatch(name) and not name.startswith("cuFile")}


def test_the_check_of_the_installed_headers_finds_exactly_the_rows_that_were_taken_out(tmp_path):
    table = shutil.copytree(SOURCE / "shim" / "api" / "table", tmp_path / "table")
    taken = ["__cudaRegisterVar", "cuLaunchKernelEx_ptsz", "cublasHgemm", "cublasLtMatmul"]
    for path in table.glob("*.txt"):
        path.write_text("".join(row for row in path.open() if row.split()[0] not in taken))
    check = [
        sys.executable,
        "-B",
        SOURCE / "tools" / "wrapgen" / "update.py",
        "--check",
        "--table",
        table,
    ]
    clang = fetched("clang") / "bin" / "clang"
    done = subprocess.run(
        [*check, "--clang", clang, "--headers", CUDA_INCLUDE], capture_output=True, text=True
    )
    assert sorted(done.stdout.splitlines()) == [f"{name} has no wrapper" for name in taken], (
        done.stderr
    )
    assert done.returncode == 1


@pytest.mark.parametrize("group", ["llama.cpp", "libtorch-2.10", "libtorch-2.5", "bitsandbytes"])
def test_every_cuda_import_of_a_real_package_is_wrapped(group):
    libraries = [
        path for path in fetched(group).rglob("*.so") if path.open("rb").read(4) == b"\x7fELF"
    ]
    imports = set().union(*(symbols(path, "--undefined-only") for path in libraries))
    assert "cudaLaunchKernel" in imports
    assert imports - symbols(SHIM, "--defined-only") == set()


@pytest.mark.parametrize(
    ("group", "library"),
    [
        ("driver-575", "cuda-compat/libcuda.so.1"),
        ("driver-595", "cuda-compat/libcuda.so.1"),
        ("cuda-10.2", "lib/libcudart.so"),
        ("cuda-11.8", "lib/libcudart.so"),
    ],
)
def test_every_export_of_a_real_library_is_wrapped(group, library):
    exports = symbols(fetched(group) / library, "--defined-only")
    assert len(exports) > 200 and exports <= symbols(SHIM, "--defined-only")
