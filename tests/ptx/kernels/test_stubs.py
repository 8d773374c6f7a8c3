"""Real kernels that store nothing: the stubs are refused once lowered, and the others run."""

import numpy as np
import pytest
from libraries import LLAMA, TORCH
from reference import BF16, F32
from running import SHIPPED, attempt, run

NO_BINARY_FOR_GPU, ASSERT, LAUNCH_FAILED = 209, 710, 719
ATTENTION_LAYOUT = "8x " * 8 + "4x " * 7 + "12x " + "4x " * 11 + "8x 4x 4x 8x 4x 4x 4x 4x 4x 8x"


def assert_refused_at_launch(outcome, kernel):
    assert (outcome.failed_call, outcome.status) == ("cuLaunchKernel", NO_BINARY_FOR_GPU)
    (refusal,) = [event for event in outcome.events if event["event"] == "refusal"]
    assert refusal["kernel"]["name"] == kernel.name
    assert "stub" in refusal["reason"]
    assert "stub" in outcome.stderr


def test_an_empty_kernel_that_would_succeed_silently_is_refused(old_gpu):
    pattern = "vectorized_elementwise_kernel<8, .*Functor_add<c10::BFloat16>"
    kernel = TORCH.kernel("UfuncCUDA_add", pattern)
    out, ones = BF16.blank(1024), BF16.encode(np.ones(1024))
    launch = (kernel, 1, 128, "i f 3P", [1024, 1, out, ones, ones])
    run(SHIPPED, *launch)
    assert np.isnan(BF16.decode(out)).all()
    assert_refused_at_launch(attempt(old_gpu, *launch), kernel)


@pytest.mark.parametrize(
    ("source", "pattern", "layout"),
    [
        ("mmq-instance-q8_0", r"mul_mat_q<\(ggml_type\)8, 72, false>", "8x " * 6 + "4x " * 17),
        ("fattn-wmma-f16", "flash_attn_ext_f16<128, 16, 4, 64, __half, false>", ATTENTION_LAYOUT),
    ],
    ids=["mul_mat_q", "flash_attention"],
)
def test_a_kernel_with_no_device_code_is_refused_before_it_traps(old_gpu, source, pattern, layout):
    kernel = LLAMA.kernel(source, pattern)
    shipped = attempt(SHIPPED, kernel, 1, 1, layout, [])
    assert (shipped.failed_call, shipped.status) == ("cuCtxSynchronize", LAUNCH_FAILED)
    assert_refused_at_launch(attempt(old_gpu, kernel, 1, 1, layout, []), kernel)


def test_an_assertion_runs_and_fires_only_on_zero(gpu):
    launch = (
        gpu,
        TORCH.kernel("TensorCompare", "_assert_async_cuda_kernel<float>"),
        1,
        1,
        "P 256s",
    )
    run(*launch, [F32.encode([1]), b"the tensor is zero"])
    outcome = attempt(*launch, [F32.encode([0]), b"the tensor is zero"])
    assert (outcome.failed_call, outcome.status) == ("cuCtxSynchronize", ASSERT)


def test_the_nan_check_runs_and_traps_only_on_a_nan(gpu):
    launch = (gpu, TORCH.kernel("NanCheck", "checkForNaN<c10::BFloat16>"), 1, 64, "P N")
    x = np.ones(5000)
    run(*launch, [BF16.encode(x), x.size])
    x[3210] = np.nan
    outcome = attempt(*launch, [BF16.encode(x), x.size])
    assert (outcome.failed_call, outcome.status) == ("cuCtxSynchronize", LAUNCH_FAILED)


def test_the_spin_kernel_is_not_taken_for_a_stub(gpu):
    run(gpu, TORCH.kernel("Sleep", "spin_kernel"), 1, 1, "q", [1000])
