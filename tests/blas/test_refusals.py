"""What the shim does when simgpu's cuBLAS refuses a call of its own accord."""

import re
import sys
from dataclasses import replace

import pytest
import random_cases
import shimmed
from case import (
    BIAS,
    DEFAULT_TENSOR_OP,
    DEVICE,
    LT,
    OUTER_VECTOR,
    TENSOR_OP_MATH,
    TF32_MATH,
    VECTORS,
    Case,
)
from running import CONVERT, KERNEL, MULTIPLY, RETRY, multiply

INT8 = Case(types="i8 i8 i32", compute="32I")
MISALIGNED = replace(INT8, k=15)
BF16 = Case("cublasGemmStridedBatchedEx", "bf16 bf16 bf16", batches=3, algo=DEFAULT_TENSOR_OP)
PER_ROW = Case(LT, "e4m3 e4m3 bf16", scales="ab", scale_mode=OUTER_VECTOR, heuristic=True, beta=0)
LINEAR = Case(LT, "bf16 bf16 bf16", epilogue=BIAS, heuristic=True, alpha=1, beta=0)
HMMA = 2  # a cublasLtNumericalImplFlags_t


def repaired(cases, gpu, cublas, methods, **options):
    assert 0 not in multiply(cases, gpu, cublas, preload=None).statuses
    done = multiply(cases, gpu, cublas, **options)
    done.assert_all_right()
    assert done.run.methods == methods
    return done


@pytest.mark.parametrize(("gpu", "cublas"), [(52, "12"), (120, "13")])
def test_every_valid_call_is_right_whatever_this_gpu_refuses(gpu, cublas):
    done = multiply([*random_cases.gemms(gpu), *random_cases.matmuls(gpu)], gpu, cublas)
    done.assert_all_right()
    assert CONVERT in done.run.methods
    assert done.run.causes == {"cublas-unsupported-call"}


@pytest.mark.parametrize("entry", ["cublasGemmStridedBatchedEx", LT])
def test_conversion_is_right_when_only_some_matrices_need_a_copy(entry):
    bare = replace(INT8, entry=entry, batches=2, alpha=1, beta=0, pads=(0, 16, 0, 4))
    changes = [{}, {"beta": 1}, {"pointer_mode": 1}, {"m": 18}, {"gaps": (None, None, 0, 0)}]
    cases = [
        replace(bare, offsets=offsets, **change)
        for offsets in ((1, 0, 0, 0), (0, 1, 0, 0), (1, 0, 0, 1))
        for change in changes
    ]
    repaired(cases, 120, "13", {CONVERT})


def test_calls_that_cublas_takes_leave_no_trace():
    done = multiply([Case(), INT8, BF16, Case(LT, heuristic=True)], 90, "13")
    done.assert_all_right()
    assert (done.run.events, done.run.err, len(done.products)) == ([], "", 4)


def test_int8_with_whispers_vocabulary_is_padded():
    """CTranslate2#1865, with a shorter sum than the model's 1,280."""
    logits = replace(INT8, m=51866, n=10, k=4, alpha=1, beta=0, algo=DEFAULT_TENSOR_OP)
    done = repaired([logits], 120, "12", {CONVERT})
    assert {"0", "a=i8", "result=i32"} <= set(done.products[-1])


def test_batched_bf16_on_a_p100_goes_through_single_precision():
    """pytorch#57773"""
    done = repaired([BF16], 60, "11.2", {CONVERT}, options="--driver 11.3")
    assert {"0", "a=f32", "result=f32"} <= set(done.products[-1])
    assert done.run.causes == {"cublas-unsupported-call"}


def test_fp8_with_row_scales_runs():
    """pytorch#192707"""
    repaired([PER_ROW, replace(PER_ROW, epilogue=BIAS)], 120, "13", {CONVERT})


def test_row_scales_for_a_batch_are_not_guessed():
    done = multiply([replace(PER_ROW, batches=2, heuristic=False)], 75, repair="all")
    assert done.statuses == [15] and "for a batch" in done.run.of("refusal")[0]["reason"]


@pytest.mark.parametrize("method", ["cublas-convert", "cublas-kernel"])
def test_an_empty_sum_reads_no_array_of_pointers(method):
    cases = [
        Case("cublasGemmBatchedEx", batches=2, wrong={"A": None, "B": None}, **empty)
        for empty in ({"k": 0}, {"alpha": 0})
    ]
    done = multiply(cases, 80, force_gemm=method)
    assert (done.statuses, done.run.methods, done.run.causes) == ([0, 0], {method}, set())


def test_a_linear_layer_in_bf16_runs_on_a_p100():
    """PyTorch throws if the heuristic refuses."""
    assert "Repaired" in repaired([LINEAR], 60, "12", {CONVERT}).run.err


def test_a_heuristic_that_no_fallback_can_answer_is_explained():
    done = multiply([LINEAR], 60, repair="off")
    assert (done.statuses, done.run.methods) == (["no algorithm: 15"], set())
    assert "GPUSHIM_REPAIR=off" in done.run.err


def test_cublas_does_not_add_for_a_program_that_forbids_splitting_the_sum():
    done = repaired([replace(LINEAR, preference={"reductions": 0})], 60, "12", {KERNEL})
    assert done.products == []


@pytest.mark.parametrize("flags", ["0", "8"])
def test_only_exact_sums_are_served_if_every_batch_size_must_give_the_same_bits(flags):
    done = multiply([BF16, LINEAR, MISALIGNED], 61, env={"CUBLAS_BATCH_INVARIANCE_FLAGS": flags})
    assert done.statuses == ([0, 0, 0] if flags == "0" else [15, "no algorithm: 15", 0])
    assert ("CUBLAS_BATCH_INVARIANCE_FLAGS" in done.run.err) == (flags != "0")


def test_a_capture_takes_no_scratch_and_later_calls_still_do():
    captured = replace(BF16, stream="graph")
    done = repaired([captured, BF16, captured], 60, "12", {CONVERT, KERNEL})
    assert [event["method"] for event in done.run.of("repair")] == [KERNEL, CONVERT, KERNEL]


def test_the_modes_of_a_handle_are_never_changed_as_threads_may_share_it():
    cases = [
        replace(case, pointer_mode=DEVICE, math=mode)
        for case in (BF16, replace(BF16, compute="32F_PEDANTIC"), MISALIGNED)
        for mode in (TENSOR_OP_MATH, TF32_MATH)
    ]
    done = repaired(cases, 61, "12", {CONVERT})
    assert len(done.calls("cublasSetPointerMode", "cublasSetMathMode")) == 2 * len(cases)


PROBES = [
    replace(LINEAR, preference={"implementations": HMMA}),
    Case(LT, heuristic=True, preference={"alignment_a": 2}),
    Case(algo=105),
    # The heuristic cannot see the pointer that its algorithm then refuses.
    replace(INT8, entry=LT, heuristic=True, offsets=(1, 0, 0, 0)),
]


def test_a_program_that_probes_gets_the_real_answer_in_silence():
    """pytorch#150147: it has a fallback of its own."""
    done = multiply(PROBES, 61)
    assert done.statuses == ["no algorithm: 15", "no algorithm: 0", 15, 15]
    failures = [event for event in done.run.events if event["event"] == "failure"]
    assert {event["api"] for event in failures} == {
        "cublasLtMatmulAlgoGetHeuristic",
        LT,
        "cublasGemmEx",
    }
    assert all(event["expected"] for event in failures)
    assert (done.run.methods, done.run.err) == (set(), "")


def test_a_program_that_had_no_fallback_after_all_hears_why_it_failed():
    code = """from blas_client import *
start()
one, scalar = Operand(allocate(4), "f32", 1), c.addressof(kept := c.c_float(1))
sizes = dict(transa=0, transb=0, m=1, n=1, k=1, alpha=scalar, beta=scalar)
raise SystemExit(Blas("libcublas.so").gemm("cublasGemmEx", **sizes, operands=[one] * 3, compute=68, algo=105))"""
    sim = "--gpu sm_61 --cublas 12"
    done = shimmed.run(sys.executable, "-SBc", code, sim=sim, cwd=MULTIPLY.parent)
    assert done.status == 15 and "GPUSHIM_REPAIR=all" in done.err


def test_probes_are_served_under_all():
    done = multiply(PROBES, 61, repair="all")
    done.assert_all_right()
    assert {RETRY, CONVERT} <= done.run.methods


def test_int8_takes_the_kernel_where_cublas_has_none():
    repaired([INT8], 60, "12", {KERNEL})


def test_the_kernel_serves_on_a_driver_without_stream_ordered_memory():
    repaired([replace(BF16, compute="R_32F")], 60, "10", {KERNEL}, options="--driver 10.2")


def test_the_kernel_serves_when_no_scratch_can_be_had():
    repaired(
        [MISALIGNED],
        120,
        "13",
        {KERNEL},
        options="--fail cuMemAllocFromPoolAsync=2 --fail cuMemAllocAsync=2",
    )


def test_a_program_for_cublas_11_runs_on_cublas_10_when_there_is_no_other():
    """Paddle 2.3 on a P100: it sets TF32 mode at start-up, and names compute types the new way."""
    cases = [
        Case("cublasSgemm_v2", math=TF32_MATH),
        Case(),
        Case(compute="32F_FAST_TF32"),
        Case("cublasGemmStridedBatchedEx", "f16 f16 f16", "16F", batches=2),
        Case("cublasGemmBatchedEx", "f64 f64 f64", "64F", batches=2),
    ]
    assert multiply(cases, 60, "10", preload=None).statuses == [7, 15, 15, 15, 15]
    done = multiply(cases, 60, "10", options="--driver 11.2")
    done.assert_all_right()
    assert done.run.causes == {"cublas-wrong-major"}
    assert done.calls("cuLaunchKernel") == []


def test_cublas_10_is_not_let_round_to_half_precision_what_a_later_one_would_not():
    beyond_half = Case(fill=2.0**17)
    cases = [
        replace(beyond_half, compute=compute, **licence)
        for compute in ("32F_PEDANTIC", "32F_FAST_TF32", "32F_FAST_16BF")
        for licence in ({"algo": DEFAULT_TENSOR_OP}, {"algo": 100}, {"math": TENSOR_OP_MATH})
    ]
    repaired(cases, 70, "10", {"library", KERNEL}, options="--driver 11.2")


SHIFTED = replace(INT8, offsets=(1, 0, 0, 0))


def refusals_among(cases):
    done = multiply([replace(case, seed=seed) for seed, case in enumerate(cases)], 120, "13")
    done.assert_all_right()
    assert len(done.scratch_sizes) == sum(case.offsets == SHIFTED.offsets for case in cases)
    assert len(done.run.of("failure")) == len(done.run.of("repair")) == 1
    return [line[1] for line in done.products].count("15")


def test_a_refused_shape_is_not_asked_again_and_does_not_divert_others():
    assert refusals_among([SHIFTED] * 4 + [INT8]) == refusals_among([SHIFTED])


@pytest.mark.parametrize("entry", ["cublasGemmEx", LT])
def test_beside_healthy_calls_of_its_sizes_a_refused_shape_is_asked_once_a_call(entry):
    refused, healthy = (replace(case, entry=entry) for case in (SHIFTED, INT8))
    assert refusals_among([refused, healthy] * 4) == refusals_among([refused]) + 3


def test_a_remembered_shape_does_not_excuse_an_invalid_call():
    wrong = [{"alpha": None}, {"C": None}, {"ldc": 3}]
    done = multiply([MISALIGNED, *(replace(MISALIGNED, wrong=one) for one in wrong)], 120, "13")
    assert done.statuses[0] == 0
    assert set(done.statuses[1:]) <= {7, 15}


INVALID = [
    *((name, Case(wrong={name: -1})) for name in ("m", "n", "k")),
    *((name, Case("cublasSgemm_v2", wrong={name: 9})) for name in ("transa", "transb")),
    *((name, replace(BF16, wrong={name: 15})) for name in ("lda", "ldb", "ldc")),
    *((name, Case("cublasGemmEx_64", wrong={name: None})) for name in ("alpha", "beta", "C")),
    ("batchCount", replace(BF16, wrong={"batches": -1})),
    ("Adesc", Case(LT, wrong={"lda": 15})),
    ("Bdesc", Case(LT, wrong={"Brows": 15})),
    ("alpha", Case(LT, wrong={"alpha": None})),
    ("D", Case(LT, wrong={"D": None})),
]


@pytest.mark.parametrize("settings", [{}, {"repair": "all"}, {"force_gemm": KERNEL}], ids=str)
def test_an_invalid_call_stays_an_error_and_its_argument_is_named(settings):
    names, cases = zip(*INVALID, strict=True)
    done = multiply(cases, 90, "13", **settings)
    assert (done.statuses, done.run.methods) == ([7] * len(cases), set())
    for name, failure in zip(names, done.run.of("failure"), strict=True):
        assert failure["cause"] == "invalid-argument"
        assert re.search(rf"\b{name}\b", failure["message"]), (name, failure["message"])


def test_types_that_no_cublas_multiplies_stay_refused():
    cases = [Case(types="f16 f32 f32"), Case(types="f64 f64 f64"), Case(LT, "e5m2 e5m2 f16")]
    done = multiply(cases, 90, "13", repair="all")
    assert (done.statuses, done.run.methods) == ([15] * 3, set())


def test_what_no_fallback_computes_is_refused_with_the_reason():
    fp8 = Case(LT, "e4m3 e4m3 f16 e4m3", c_is="separate")
    done = multiply(
        [replace(fp8, amax=True), replace(fp8, scales="ab", scale_mode=2)], 75, repair="all"
    )
    assert (done.statuses, done.run.methods) == ([15, 15], set())
    assert len({event["reason"] for event in done.run.of("refusal")}) == 2


def test_vectors_whose_layout_no_cublas_defines_are_not_guessed():
    arrays = Case(LT, batches=2, pointer_array=True)
    cases = [
        Case(LT, orders=(1, 1, 1), epilogue=BIAS),
        replace(arrays, epilogue=BIAS),
        replace(arrays, pointer_mode=VECTORS),
    ]
    done = multiply(cases, 90, "13", repair="all")
    assert (done.statuses, done.run.methods) == ([15] * 3, set())
    reasons = [event["reason"] for event in done.run.of("refusal")]
    for words, reason in zip(("row-major", "of pointers", "of pointers"), reasons, strict=True):
        assert words in reason


def test_a_batch_whose_results_overlap_is_not_served():
    # Each matrix is 16 by 16. With a leading dimension of 20, its last element is number 315.
    strided = replace(MISALIGNED, entry="cublasGemmStridedBatchedEx", batches=2)
    forms = [strided, replace(strided, entry=LT), replace(strided, entry=LT, orders=(0, 0, 1))]
    cases = [
        replace(form, pads=(0, 0, 0, 4), gaps=(0, 0, 0, stride - 320))
        for form in forms
        for stride in (0, 16, 315)
    ]
    done = multiply(cases, 120, "13")
    assert (done.statuses, done.run.causes) == ([15] * 9, {"invalid-argument"})
    assert "overlap" in done.run.err
    touching = [replace(form, pads=(0, 0, 0, 4), gaps=(0, 0, 0, 316 - 320)) for form in forms]
    interleaved = [replace(form, pads=(0, 0, 0, 16), gaps=(0, 0, 0, 16 - 512)) for form in forms]
    repaired(touching + interleaved, 120, "13", {CONVERT})


@pytest.mark.parametrize("status", [1, 3, 13, 14])
def test_a_failure_that_is_no_refusal_is_passed_back(status):
    done = multiply([Case()], 90, "13", options=f"--fail cublasGemmEx={status}")
    assert (done.statuses, done.run.methods) == ([status], set())


def test_a_fallback_that_cannot_launch_is_no_success():
    done = multiply([MISALIGNED], 120, "13", options="--fail cuLaunchKernel=1")
    assert done.statuses[0] in (13, 15)
    assert done.run.methods == set()


def test_repairs_can_be_turned_off_one_at_a_time_or_altogether():
    repaired([MISALIGNED], 120, "13", {KERNEL}, skip=f"method={CONVERT}")
    done = multiply([MISALIGNED], 120, "13", repair="off")
    assert (done.statuses, done.run.causes) == ([15], {"cublas-unsupported-call"})
