"""Each fallback, forced, against the reference in programs/reference.py. Kernels are interpreted."""

import itertools
import os
from dataclasses import replace

import pytest
import random_cases
from case import BIAS, DEFAULT_TENSOR_OP, DEVICE, GELU, LT, RELU, TENSOR_OP_MATH, TF32_MATH, Case
from running import CONVERT, KERNEL, RETRY, multiply, script

# For a longer search than the suite's.
SEED = int(os.environ.get("GEMM_SEED", 1))
STRIDED = "cublasGemmStridedBatchedEx"
INT8 = Case(types="i8 i8 i32", compute="32I")
each_method = pytest.mark.parametrize("method", [RETRY, CONVERT, KERNEL])
own_arithmetic = pytest.mark.parametrize("method", [CONVERT, KERNEL])


def forced(method, cases, **options):
    # The kernel takes a conversion's place in a graph.
    kept = [case for case in cases if method != CONVERT or case.stream != "graph"]
    done = multiply(kept, 90, "13", force_gemm=method, **options)
    done.assert_all_right()
    assert done.run.methods == {method}
    return done


@each_method
@pytest.mark.parametrize("draw", [random_cases.gemms, random_cases.matmuls])
def test_random_calls_are_right_and_made_by_the_forced_method(method, draw):
    # A retry can serve only what cuBLAS itself takes.
    done = forced(method, draw(SEED, tidy=method == RETRY))
    by_cublas = sum(line[1] == "0" for line in done.products)
    launches = len(done.calls("cuLaunchKernel"))
    assert by_cublas == 0 if method == KERNEL else by_cublas >= len(done.cases)
    assert launches == 0 if method == RETRY else launches >= len(done.cases)


@own_arithmetic
def test_empty_products_write_nothing_and_an_empty_sum_scales_c(method):
    rows = [("f32 f32 f32", "32F"), ("bf16 bf16 bf16", "32F"), ("i8 i8 i32", "32I")]
    forms = itertools.product(
        (STRIDED, "cublasGemmBatchedEx_64", LT), rows, ("m", "n", "k"), (0, 3)
    )
    cases = [
        replace(
            Case(entry, *row, m=5, n=3, k=7, batches=2, beta=beta, pointer_mode=i % 3 % 2),
            **{size: 0},
        )
        for i, (entry, row, size, beta) in enumerate(forms)
    ]
    forced(method, [*cases, Case(STRIDED, batches=0), Case(LT, k=0, epilogue=RELU | BIAS)])


@own_arithmetic
def test_a_batch_may_run_backwards_through_memory(method):
    backwards = Case(STRIDED, batches=3, offsets=(512,) * 4, gaps=(-512,) * 4)
    forced(method, [backwards, replace(backwards, entry=LT, c_is="separate")])


@own_arithmetic
def test_nan_spreads_to_its_own_row_unless_alpha_is_zero(method):
    rows = [
        ("f32 f32 f32", "32F"),
        ("f16 f16 f16", "16F"),
        ("bf16 bf16 bf16", "32F"),
        ("f64 f64 f64", "64F"),
    ]
    cases = [
        Case(STRIDED, *row, m=5, n=3, k=7, nan_in_a=True, alpha=alpha, pointer_mode=mode)
        for row, alpha, mode in itertools.product(rows, (0, 1), (0, 1))
    ]
    fp8 = Case(LT, "e4m3 e4m3 f16 e4m3", c_is="separate", nan_in_a=True)
    forced(method, [*cases, fp8, replace(fp8, types="e5m2 e4m3 bf16 e5m2")])


@own_arithmetic
def test_int8_sums_are_exact_beyond_what_a_float_holds(method):
    # 127 * 127 * 1101 is odd, and above 2 ** 24.
    long = replace(INT8, m=3, n=2, k=1101, fill=127, alpha=1)
    forced(method, [long, replace(long, entry=LT), replace(long, fill=-128, alpha=-100)])


@own_arithmetic
def test_results_beyond_the_range_saturate_in_8_bits_and_are_infinite_in_16(method):
    large = Case(LT, m=4, n=4, fill=96, c_is="separate", beta=0)
    rows = [
        ("i8 i8 i8", "32I"),
        ("e4m3 e4m3 f16 e4m3", "32F"),
        ("e4m3 e5m2 f16 e5m2", "32F"),
        ("f16 f16 f16", "32F"),
    ]
    forced(
        method,
        (
            replace(large, types=types, compute=compute, alpha=alpha)
            for (types, compute), alpha in itertools.product(rows, (1, -1, 2.0**-27))
        ),
    )


@own_arithmetic
def test_a_single_product_is_rounded_to_nearest_even_over_the_whole_range(method):
    sweep = Case(LT, m=256, n=64, k=1, alpha=1, beta=0, c_is="null", sweep=True)
    rows = [
        "e4m3 e5m2 f16 e4m3",
        "e5m2 e4m3 f16 e5m2",
        "e4m3 e5m2 f16",
        "f16 f16 f16",
        "bf16 bf16 bf16",
    ]
    forced(method, (replace(sweep, types=types) for types in rows))


@each_method
def test_a_licence_to_round_single_precision_does_not_reach_widened_bf16(method):
    bf16 = Case(types="bf16 bf16 f32")
    forced(
        method,
        [
            replace(bf16, algo=DEFAULT_TENSOR_OP),
            *(replace(bf16, math=mode) for mode in (TENSOR_OP_MATH, TF32_MATH)),
        ],
    )


@own_arithmetic
def test_products_of_several_small_and_large_tiles_are_right(method):
    small = Case(STRIDED, m=70, n=45, k=67, transa=0, pads=(1, 2, 0, 3))
    # Enough work that the kernel takes its large tile, with a ragged edge on every side.
    large = Case(STRIDED, m=131, n=129, k=19, batches=4, transa=0)
    cases = [small, replace(small, types="i8 i8 i32", compute="32I", transb=1), large]
    if method == KERNEL:
        cases += [
            replace(large, m=132, n=132, k=20, transa=1, transb=1, pointer_mode=DEVICE, beta=0),
            replace(large, entry=LT, types="bf16 bf16 bf16", transa=1, epilogue=GELU | BIAS),
            replace(large, types="i8 i8 i32", compute="32I", transb=1),
            replace(large, types="f64 f64 f64", compute="64F", m=67, n=65),
        ]
    forced(method, cases)


@pytest.mark.parametrize("entry", [STRIDED, "cublasGemmBatchedEx", LT])
def test_conversion_goes_by_panels_when_memory_is_short(entry):
    case = Case(
        entry,
        "bf16 bf16 bf16",
        m=37,
        n=45,
        k=51,
        batches=2,
        transa=0,
        epilogue=BIAS * (entry == LT),
    )
    whole = forced(CONVERT, [case])
    short = forced(
        CONVERT, [case], options="--fail cuMemAllocFromPoolAsync=2@1 --fail cuMemAllocAsync=2@1"
    )
    assert max(short.scratch_sizes) < max(whole.scratch_sizes)
    assert len(short.products) > len(whole.products)


@each_method
def test_no_fallback_waits_for_the_gpu_or_keeps_its_scratch(method):
    cases = [
        Case(entry, "f16 f16 f16", stream="own", pointer_mode=DEVICE, batches=2)
        for entry in (STRIDED, "cublasGemmBatchedEx", LT)
    ]
    done = forced(method, cases)
    alone = multiply(cases, 90, "13", preload=None)
    waits = ("Synchronize", "Query", "cuMemcpy", "cuMemAlloc_v2", "cuMemFree_v2")
    assert [line[0] for line in done.calls(*waits)] == [line[0] for line in alone.calls(*waits)]
    assert len(done.calls("cuMemFreeAsync")) == len(done.scratch_sizes)


def test_a_forced_method_that_cannot_serve_fails_and_says_why():
    done = multiply([replace(INT8, pads=(1, 0, 0, 0))], 90, "13", force_gemm=RETRY)
    assert (done.statuses, done.run.methods) == ([15], set())
    assert done.run.messages


GELU_OF_ONE_NUMBER = """
import struct
start()
lt, one, zero = Lt("libcublasLt.so"), c.c_double(1), c.c_double(0)
for x in -1e305, -1e3, 1e305:
    a, b, d = (Operand(upload(struct.pack("d", v)), "f64", 1, rows=1, columns=1) for v in (x, 1, 7))
    with lt.described(70, "f64", (a, b, d, d), epilogue=32) as descriptors:
        status = lt.matmul(descriptors, c.addressof(one), c.addressof(zero), (a, b, d, d))
    print(status, *struct.unpack("d", read(d.address, 8)))
"""


def test_gelu_in_double_precision_is_zero_far_below_zero():
    env = {"GPUSHIM_FORCE_GEMM": KERNEL}
    done = script(GELU_OF_ONE_NUMBER, sim="--gpu sm_80 --cublas 13", env=env)
    assert done.out.splitlines() == ["0 -0.0", "0 -0.0", "0 1e+305"]
