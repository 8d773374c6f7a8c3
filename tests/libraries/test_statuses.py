"""What cuFFT, cuRAND, cuSOLVER and cuSPARSE return. They are small mocks here."""

import sys

import cc
import pytest
import shimmed
from places import GPUSHIM

CALL = "import ctypes as c, sys; print(c.CDLL(sys.argv[1])[sys.argv[2]](*range(int(sys.argv[3]))))"


def call(library, function, words=1):
    return [sys.executable, "-Sc", CALL, library, function, words]


@pytest.mark.parametrize(
    ("file", "function", "status", "name", "cause"),
    [
        ("libcufft.so.11", "cufftPlan1d", 2, "CUFFT_ALLOC_FAILED", "out-of-memory"),
        ("libcufft.so.12", "cufftExecC2C", 5, "CUFFT_INTERNAL_ERROR", "unknown"),
        ("libcurand.so.10", "curandGenerate", 105, "LENGTH_NOT_MULTIPLE", "invalid-argument"),
        ("libcusolver.so.11", "cusolverDnCreate", 1, "NOT_INITIALIZED", "not-initialized"),
        ("libcusparse.so.12", "cusparseSpMV", 10, "NOT_SUPPORTED", "not-supported"),
    ],
)
def test_a_failure_is_explained_and_counted(file, function, status, name, cause, tmp_path):
    library = cc.library(tmp_path / file, f"int {function}() {{ return {status}; }}")
    done = shimmed.run(GPUSHIM, "run", *call(library, function, 10), sim="", preload=None)
    assert (done.out, done.causes) == (f"{status}\n", {cause})
    assert name in done.err and "1 failed" in done.err


def test_a_zero_pivot_is_an_answer(tmp_path):
    function = "cusparseXcsrilu02_zeroPivot"
    library = cc.library(tmp_path / "libcusparse.so.12", f"int {function}() {{ return 9; }}")
    done = shimmed.run(*call(library, function, 3), sim="")
    assert (done.out, done.causes, done.err) == ("9\n", set(), "")


def test_an_older_release_with_more_parameters_gets_them_all(tmp_path):
    """Today's has ten."""
    names = [f"p{n}" for n in range(14)]
    source = f"int cusparseSpMV(int {', int '.join(names)}) {{ return {'+'.join(names)} - 91; }}"
    library = cc.library(tmp_path / "libcusparse.so.10", source)
    done = shimmed.run(*call(library, "cusparseSpMV", 14), sim="")
    assert (done.out, done.events) == ("0\n", [])
