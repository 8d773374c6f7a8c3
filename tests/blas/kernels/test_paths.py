"""Each way in which `cublas-kernel` multiplies, against the reference. On simgpu."""

import itertools
from dataclasses import replace

import pytest
from case import BIAS, DEVICE, GELU, LT, OUTER_VECTOR, RELU, VECTORS, Case
from running import CONVERT, KERNEL, multiply, script

STRIDED, POINTERS = "cublasGemmStridedBatchedEx", "cublasGemmBatchedEx"
INT8 = Case(STRIDED, "i8 i8 i32", "32I")
F16, BF16, F32 = (Case(STRIDED, f"{name} {name} f32") for name in ("f16", "bf16", "f32"))
F64 = Case(STRIDED, "f64 f64 f64", "64F")
FP8 = Case(LT, "e4m3 e5m2 f32")
TRANSPOSES = [{"transa": a, "transb": b} for a, b in itertools.product((0, 1), repeat=2)]
# Each spoils the wide loads of one operand in one way. The last spoils them for both.
UNALIGNED = [
    *({way: room} for way in ("pads", "offsets", "gaps") for room in ((1, 0, 0, 0), (0, 2, 0, 1))),
    {"pointer_array": True, "entry": LT},
]


def launched(done):
    return [line[2].removeprefix("kernel=gpushim_gemm_") for line in done.calls("cuLaunchKernel")]


def right(cases, gpu, **options):
    done = multiply(list(cases), gpu, force_gemm=KERNEL, **options)
    done.assert_all_right()
    return done


@pytest.mark.parametrize(
    ("gpu", "base", "kernel"),
    [
        (60, INT8, "multiply"),
        (61, INT8, "dp4a"),
        (61, BF16, "multiply"),
        (70, F16, "mma"),
        (70, FP8, "mma"),
        (75, INT8, "mma"),
        (75, replace(FP8, types="e5m2 e4m3 f32"), "mma"),
        (86, BF16, "mma"),
        (120, INT8, "mma"),
    ],
    ids=lambda one: getattr(one, "types", one),
)
def test_tiles_are_right_with_each_multiplier_however_the_operands_lie(gpu, base, kernel):
    small = replace(base, m=37, n=43, k=76, batches=2)
    large = replace(base, m=131, n=129, k=44, batches=4)
    cases = [replace(small, **way) for way in TRANSPOSES + UNALIGNED]
    cases += [replace(small, k=k) for k in (0, 1, 4, 64, 77)]
    cases += [large, replace(large, k=35), replace(large, k=35, transa=0, transb=1)]
    assert set(launched(right(cases, gpu))) == {kernel}


def test_each_gpu_keeps_to_the_multipliers_that_are_exact_for_the_types():
    cases = [BF16, F32, F64, replace(INT8, types="i8 i8 f32", compute="32F"), INT8]
    assert launched(right(cases, 70)) == ["multiply"] * 4 + ["dp4a"]


def test_a_driver_that_predates_mma_gets_none():
    done = right([replace(F16, compute="R_32F")], 70, cublas="10", options="--driver 10.1")
    assert launched(done) == ["multiply"]


@pytest.mark.parametrize("gpu", [70, 75])
def test_tensor_cores_get_every_fp8_code_exactly(gpu):
    sweep = replace(FP8, m=256, n=256, k=1, alpha=1, beta=0, c_is="null", sweep=True)
    assert launched(right([sweep], gpu)) == ["mma"]


@pytest.mark.parametrize(
    ("gpu", "base"),
    [(60, INT8), (61, INT8), (61, BF16), (60, F16), (70, FP8), (52, F32), (60, F64)],
    ids=lambda one: getattr(one, "types", one),
)
def test_thin_products_are_right_however_the_operands_lie(gpu, base):
    tall = replace(base, m=136, n=1, k=560, batches=2)
    cases = [replace(tall, n=n, **way) for n in (1, 7) for way in TRANSPOSES]
    cases += [replace(tall, m=24, n=3, transa=a, **way) for a in (0, 1) for way in UNALIGNED]
    cases += [replace(tall, m=m, n=2, k=k, transa=a) for m, k, a in ((17, 32, 1), (33, 131, 0))]
    cases += [replace(tall, m=m, n=40, **way) for m in (1, 3) for way in TRANSPOSES]
    cases += [replace(tall, m=1, transa=0, pads=(2, 0, 0, 0))]
    assert set(launched(right(cases, gpu))) - {"finish"} == {"thin"}


def test_a_thin_product_keeps_its_vectors_and_epilogue_either_way_round():
    linear = Case(LT, "bf16 bf16 bf16", k=64, epilogue=GELU | BIAS, c_is="separate")
    cases = [
        replace(case, m=m, n=n)
        for m, n in ((21, 2), (2, 21))
        for case in (
            replace(linear, pointer_mode=VECTORS, batches=2),
            replace(linear, nan_in_a=True, c_is="broadcast"),
            replace(linear, types="e5m2 e4m3 f16", scales="ab", scale_mode=OUTER_VECTOR),
            replace(linear, types="i8 i8 f32", epilogue=0, stream="graph"),
        )
    ]
    assert set(launched(right(cases, 61))) == {"thin"}


LONG = replace(BF16, m=35, n=33, k=1030, batches=2)


@pytest.mark.parametrize("gpu", [60, 61, 70, 86])
def test_a_long_k_is_split_and_its_parts_are_added(gpu):
    whole = replace(INT8, m=35, n=9, k=2084, batches=3)
    cases = [
        *(replace(whole, **way) for way in TRANSPOSES),
        replace(whole, entry=POINTERS, k=2085, pointer_mode=DEVICE),
        replace(whole, m=3, n=2, k=33_008),
        replace(whole, m=1, n=16, k=4099, transb=1),
        replace(F64, m=3, n=1, k=4102, beta=0),
        replace(LONG, entry=LT, types="f16 f16 f16", epilogue=RELU | BIAS, stream="own"),
    ]
    done = right(cases, gpu)
    assert launched(done)[1::2] == ["finish"] * len(cases)
    assert len(done.calls("cuMemFreeAsync")) == len(done.scratch_sizes) == len(cases)


def test_k_stays_whole_in_a_capture_and_when_there_is_no_scratch():
    captured = right([replace(LONG, stream="graph")], 61)
    assert (launched(captured), captured.scratch_sizes) == (["multiply"], [])
    for options in ("--fail cuMemAllocFromPoolAsync=2", "--driver 11.0"):
        assert launched(right([LONG], 61, cublas="11.2", options=options)) == ["multiply"]


def test_a_split_that_fails_halfway_leaves_the_result_untouched():
    done = multiply([LONG], 61, force_gemm=KERNEL, options="--fail cuLaunchKernel=2@2")
    assert done.statuses == [15]
    assert len(done.calls("cuMemFreeAsync")) == 1


def test_sums_are_one_chain_for_a_program_that_is_pedantic_or_forbids_splitting():
    pedantic = replace(LONG, types="f16 f16 f32", compute="32F_PEDANTIC")
    cases = [pedantic, replace(pedantic, n=1), replace(pedantic, entry=LT)]
    assert launched(right(cases, 70)) == ["multiply"] * 3
    unsplit = replace(LONG, entry=LT, heuristic=True, preference={"reductions": 0})
    done = multiply([unsplit, replace(unsplit, n=1)], 60)
    done.assert_all_right()
    assert launched(done) == ["multiply"] * 2


TOKEN = replace(BF16, m=256, n=1, k=256)


def test_the_weights_of_a_thin_product_are_not_converted():
    linear = replace(TOKEN, entry=LT, heuristic=True)
    done = multiply([TOKEN, TOKEN, replace(TOKEN, m=1, n=256), linear], 61)
    done.assert_all_right()
    assert (launched(done), done.scratch_sizes) == (["thin"] * 4, [])
    assert done.run.methods == {KERNEL}


def test_a_thin_product_is_converted_if_the_kernel_is_skipped():
    done = multiply([TOKEN], 61, skip=f"method={KERNEL}")
    done.assert_all_right()
    assert done.run.methods == {CONVERT}


ENDLESS = """
start()
k, one = 2**34 + 1, c.c_float(1)
vector, result = Operand(allocate(k), "i8", k), Operand(allocate(4), "f32", 1)
scalars = {"alpha": c.addressof(one), "beta": c.addressof(one)}
print(Blas("libcublas.so").gemm("cublasGemmEx_64", transa=1, transb=0, m=1, n=1, k=k, **scalars, operands=(vector, vector, result), compute=69))
"""


def test_a_chain_too_long_to_count_is_refused():
    done = script(ENDLESS, sim="--gpu sm_90 --cublas 13", env={"GPUSHIM_FORCE_GEMM": KERNEL})
    assert done.out == "15\n"
    assert "k is too long" in done.err
