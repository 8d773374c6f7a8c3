"""simgpu's cuBLAS alone: it computes what NumPy does, and refuses what the manual says."""

import subprocess
from dataclasses import replace

import pytest
import random_cases
from case import BIAS, LT, OUTER_VECTOR, TF32_MATH, Case
from places import BUILD, fetched
from running import multiply, script

INT8 = Case(types="i8 i8 i32", compute="32I")
BF16 = Case(types="bf16 bf16 bf16")
FP8 = Case(LT, "e4m3 e4m3 bf16", scales="ab")
PER_ROW = replace(FP8, scale_mode=OUTER_VECTOR)
NOT_SIMULATED = 14

ANSWERS = {
    ("52", "12"): [(Case("cublasHgemm", "f16 f16 f16", "16F"), 8), (Case(types="f16 f16 f16"), 0)],
    ("60", "10"): [
        (Case(compute="R_32F"), 0),
        (Case(compute="32F"), 15),
        (Case("cublasSgemm_v2", math=TF32_MATH), 7),
        (Case(LT, compute="R_32F"), 0),
    ],
    ("60", "11"): [
        (BF16, 15),
        (INT8, 15),
        (Case(algo=105), 15),
        (Case(algo=99), 0),
        (Case(compute="R_32F"), 15),
    ],
    ("61", "12"): [
        (INT8, 0),
        (replace(INT8, m=6), 0),
        (replace(INT8, pads=(1, 0, 0, 0)), 15),
        (replace(INT8, offsets=(0, 2, 0, 0)), 15),
        (replace(INT8, algo=3), 15),
    ],
    ("80", "13"): [
        (BF16, 0),
        (FP8, 15),
        (Case(algo=105), 0),
        (Case(algo=50), 15),
        (Case(types="f16 f32 f32"), 15),
        (Case(types="f32 f32 f16"), 15),
        (Case(types="e4m3 e4m3 f16"), 15),
        (Case(types="f16 f16 f16", compute="32F_FAST_16F"), 15),
        *((Case(wrong={name: -1}), 7) for name in ("m", "n", "k", "transa", "transb")),
        *((Case(wrong={name: 15}), 7) for name in ("lda", "ldb", "ldc")),
        *((Case(wrong={name: None}), 7) for name in ("alpha", "beta", "C")),
        (Case(wrong={"lda": 17}), 13),
        (replace(INT8, entry=LT, transa=0), 15),
        (replace(INT8, entry=LT, epilogue=BIAS), 15),
        (Case(LT, epilogue=BIAS, orders=(1, 1, 1)), 15),
        (Case(LT, scales="a"), 7),
        (Case(LT, wrong={"Brows": 15}), 7),
        (Case(LT, heuristic=True), 0),
        (Case(LT, heuristic=True, preference={"alignment_a": 2}), "no algorithm: 0"),
        (Case(LT, epilogue=160), NOT_SIMULATED),
    ],
    ("89", "12"): [
        (FP8, 0),
        (replace(FP8, types="e4m3 e4m3 f16 e4m3", c_is="separate", amax=True), 0),
        (replace(FP8, types="e5m2 e5m2 f16"), 15),
        (replace(FP8, transa=0), 15),
        (replace(FP8, k=24), 15),
        (replace(FP8, offsets=(8, 0, 0, 0)), 15),
        (replace(PER_ROW, heuristic=True), "no algorithm: 15"),
    ],
    ("90", "12.8"): [(FP8, 0), (PER_ROW, 15)],
    ("90", "12"): [
        (PER_ROW, 0),
        (replace(FP8, scale_mode=2), 15),
        (replace(FP8, scale_mode=4), NOT_SIMULATED),
    ],
    ("100", "13"): [(replace(FP8, transa=0), 0), (PER_ROW, 15)],
    ("120", "12"): [(INT8, 0), (replace(INT8, m=6), 15)],
}


def printed(options, text, *arguments):
    return script(text, *arguments, sim=options, preload=None).out.strip()


def exports(library):
    listed = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True)
    return {name for name in listed.split() if "@" in name}


def test_every_function_and_type_gives_the_reference_result():
    cases = [*random_cases.gemms(1, tidy=True), *random_cases.matmuls(1, tidy=True)]
    multiply(cases, 90, "13", preload=None).assert_all_right()


@pytest.mark.parametrize(("gpu", "cublas"), ANSWERS)
def test_calls_get_the_documented_status(gpu, cublas):
    cases, statuses = zip(*ANSWERS[gpu, cublas], strict=True)
    assert multiply(cases, gpu, cublas, preload=None).statuses == list(statuses)


def test_the_reference_notices_less_precision_than_was_asked_for():
    fast_16f, fast_tf32 = 74, 77
    cases = [Case(wrong={"compute": code}) for code in (fast_16f, fast_tf32)]
    assert all("wrong, as" in status for status in multiply(cases, 80, preload=None).statuses)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--gpu sm_70 --cublas 12", "0"),
        ("--gpu sm_70 --cublas 13", "8"),
        ("--gpu none --cublas 12", "1"),
        ("--driver 12.4 --cublas 13", "1"),
        ("--fail cuMemAlloc=2 --cublas 12", "1"),
        ("--fail cublasCreate=3 --cublas 12", "3"),
    ],
)
def test_creating_a_handle_needs_a_supported_gpu_a_driver_and_memory(options, status):
    assert printed(options, "print(c.CDLL('libcublas.so').cublasCreate_v2(c.byref(P())))") == status


@pytest.mark.parametrize(("cublas", "lt", "status"), [("11.2", "11", 15), ("12.8", "12", 7)])
def test_a_mixed_pair_refuses_a_valid_call(cublas, lt, status):
    other = BUILD / "sim" / f"cublas-{lt}" / "libcublasLt.so"
    assert multiply([Case()], 80, cublas, preload=other).statuses == [status]


def test_a_call_fails_on_request_and_is_logged_with_its_shape():
    done = multiply([Case(m=3)] * 2, 80, options="--fail cublasGemmEx=15@2", preload=None)
    assert (done.statuses, done.run.err) == ([0, 15], "")
    assert done.products[0][:5] == ["cublasGemmEx", "0", "m=3", "n=16", "k=16"]


@pytest.mark.parametrize(
    ("cublas", "group"), [("10", "cuda-10.2"), ("11.2", "cuda-11.2"), ("11", "cuda-11.8")]
)
def test_file_names_and_versioned_exports_are_those_of_the_real_release(cublas, group):
    for name in ("libcublas.so", "libcublasLt.so"):
        ours = (BUILD / "sim" / f"cublas-{cublas}" / name).resolve()
        real = exports(fetched(group) / "lib" / ours.name)
        assert len(exports(ours)) > 15
        assert [one for one in exports(ours) - real if "Simulated" not in one] == []


ATTRIBUTES = """
lt = c.CDLL(sys.argv[1])
print(lt.cublasLtGetVersion())
for kind, arguments, numbers in (
    ("MatmulDesc", (68, 0), [*range(16), *range(17, 27), 31]),
    ("MatrixLayout", (2, *map(c.c_int64, (3, 5, 7))), range(8)),
    ("MatmulPreference", (), (0, 1, 3, 5, 6, 7, 8, 9, 12)),
):
    descriptor = made(getattr(lt, f"cublasLt{kind}Create"), *arguments)
    get = getattr(lt, f"cublasLt{kind}GetAttribute")
    for number in numbers:
        for size in (1, 4, 8):
            value = c.c_int64()
            print(kind, number, size, get(descriptor, number, c.byref(value), c.c_size_t(size), None), value)
"""


def test_descriptors_have_the_attributes_sizes_and_defaults_of_the_real_library():
    real = fetched("cuda-11.8") / "lib" / "libcublasLt.so"
    assert printed("--cublas 11", ATTRIBUTES, "libcublasLt.so") == printed("", ATTRIBUTES, real)
