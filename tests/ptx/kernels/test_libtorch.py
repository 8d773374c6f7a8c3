"""PyTorch's kernels, built for sm_120, against NumPy."""

import math
import struct

import numpy as np
import pytest
import reference
from libraries import TORCH
from reference import BF16, F16, F32, assert_close, assert_equal
from running import run

EPSILON = 1e-5
NARROWING = "cvt.rn.bf16.f32"
BOTH_WAYS = f"cvt.f32.bf16 {NARROWING}"


def elementwise(gpu, source, functor, using, out, *inputs, alpha=()):
    kernel = TORCH.kernel(source, f"vectorized_elementwise_kernel<4, .*{functor}", using)
    layout = f"i {'f' if alpha else 'x'} {1 + len(inputs)}P"
    run(gpu, kernel, math.ceil(out.size / 1024), 128, layout, [out.size, *alpha, out, *inputs])


@pytest.mark.parametrize(
    ("name", "form", "using"),
    [("BFloat16", BF16, BOTH_WAYS), ("Half", F16, "")],
    ids=["bf16", "f16"],
)
def test_add_is_correctly_rounded(gpu, random, name, form, using):
    # 2,500 elements make two vectorised blocks and a remainder.
    a, b = form.encode(random.normal(size=(2, 2500)))
    out = form.blank(2500)
    elementwise(gpu, "UfuncCUDA_add", f"Functor_add<c10::{name}>", using, out, a, b, alpha=[0.5])
    assert_equal(form, out, F32.round(form.decode(a) + 0.5 * form.decode(b)))


def test_multiply_overflows_and_underflows_as_bf16_does(gpu, random):
    a = np.arange(1 << 16, dtype=np.uint16)
    b, out = random.permutation(a), BF16.blank(a.size)
    elementwise(gpu, "BinaryMulKernel", "BinaryFunctor<c10::BFloat16.*Mul", BOTH_WAYS, out, a, b)
    with np.errstate(invalid="ignore"):
        assert_equal(BF16, out, F32.round(BF16.decode(a) * BF16.decode(b)))


def test_a_copy_to_bf16_rounds_to_nearest_even(gpu, random):
    x = reference.rounding_cases(random)
    out = BF16.blank(x.size)
    elementwise(gpu, "Copy", "bfloat16_copy_kernel", NARROWING, out, x)
    assert_equal(BF16, out, x)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("source", "functor", "formula"),
    [
        ("ActivationSiluKernel", "silu_kernel", reference.silu),
        ("ActivationGeluKernel", r"GeluCUDAKernelImpl[^{]*\{lambda\(\)#2", gelu),
        ("UnaryGeometricTanhKernel", "tanh_kernel", np.tanh),
    ],
    ids=["silu", "gelu", "tanh"],
)
def test_an_activation_matches_in_bf16(gpu, random, source, functor, formula):
    x, out = BF16.encode(random.normal(0, 2, 2500)), BF16.blank(2500)
    elementwise(gpu, source, f"{functor}.*BFloat16", BOTH_WAYS, out, x)
    assert_close(BF16, out, formula(BF16.decode(x)))


def offset_calculator(size, *strides):
    """One dimension of the 25 that there is room for."""
    sizes = struct.pack("i3I288x", 1, size, *reference.divider(size))
    return sizes + struct.pack(f"{len(strides)}I", *strides).ljust(100 * len(strides), b"\0")


def test_sum_reduces_across_lanes_warps_and_blocks(gpu, random):
    pattern = "reduce_kernel<512, 1, .*[ :]sum_functor<c10::BFloat16, float, c10::BFloat16>"
    kernel = TORCH.kernel("ReduceSumProdKernel", pattern, BOTH_WAYS)
    rows, columns, blocks, threads = 3, 3000, 2, 128
    x, out = BF16.encode(random.normal(size=(rows, columns))), BF16.blank(rows)
    steps = [threads * blocks, 1, blocks, 1, 32, threads, 0, 0]
    config = [4, columns, rows, *steps, 32, 4, threads, False, 1]
    offsets = [offset_calculator(columns, 2), offset_calculator(rows, 2, x.strides[0])]
    partial_sums, semaphores = F32.blank(rows, blocks), np.zeros(rows, np.int32)
    values = [0, *config, *offsets, x, out, 0, 0, partial_sums, semaphores, 0, False, True, 1]
    run(gpu, kernel, (rows, blocks), (32, 4), "xf14i?i404s504s6Pq??i", values, shared=4 * threads)
    assert_close(BF16, out, BF16.decode(x).sum(1))


def test_integers_are_summed_with_warp_reductions(gpu, random):
    kernel = TORCH.kernel("CumsumKernel", "calc_block_sums<512, 16, false, int, int>", "redux.sync")
    x, sums = random.integers(-1000, 1000, (2, 8192), np.int32), np.zeros(2, np.int32)
    # A scan needs no sum of its last block, so a third block is claimed and not launched.
    run(gpu, kernel, 2, 512, "P P q i", [x, sums, x.size + 1, 1])
    assert sums.tolist() == x.sum(1).tolist()


def test_cumsum_scans_rows(gpu, random):
    kernel = TORCH.kernel("CumsumKernel", "scan_innermost_dim<c10::BFloat16", BOTH_WAYS)
    # Each partial sum is rounded to bf16, which holds these exactly.
    x, out = BF16.encode(random.integers(-4, 5, (4, 100))), BF16.blank(4, 100)
    run(gpu, kernel, 1, (16, 4), "P P I I I H x", [out, x, 4, 100, 4, 0], shared=256)
    assert_equal(BF16, out, BF16.decode(x).cumsum(1))


def test_pooling_gradients_add_up_with_bf16_atomics(gpu, random):
    pattern = "atomicadaptivemaxgradinput<c10::BFloat16>"
    kernel = TORCH.kernel("AdaptiveMaxPooling2d", pattern, "atom.add.noftz.bf16")
    gradient, winners = random.integers(-4, 5, (8, 40)), random.integers(15, size=(8, 40))
    out = BF16.encode(np.zeros(16))
    run(
        gpu, kernel, 1, (32, 8), "P P P i i i i", [out, BF16.encode(gradient), winners, 4, 4, 8, 40]
    )
    assert_equal(BF16, out, np.bincount(winners.ravel(), gradient.ravel(), 16))


@pytest.mark.parametrize(
    ("name", "form", "using"),
    [("BFloat16", BF16, "atom.add.noftz.bf16x2"), ("Half", F16, "atom.add.noftz.f16x2")],
    ids=["bf16", "f16"],
)
def test_upsampling_gradients_add_up_with_packed_atomics(gpu, random, name, form, using):
    pattern = f"upsample_bilinear2d_backward_out_frame<c10::{name}, float>"
    kernel = TORCH.kernel("UpSampleBilinear2d", pattern, using)
    gradient, out = random.integers(-4, 5, (3, 9, 9)), form.encode(np.zeros((3, 5, 5)))
    values = [3, 5, 5, 9, 9, 0.5, 0.5, True, out, form.encode(gradient)]
    run(gpu, kernel, 2, 128, "N i i i i f f ? P P", values)
    weights = np.maximum(1 - np.abs(np.arange(5)[:, None] - np.arange(9) / 2), 0)
    assert_equal(form, out, weights @ gradient @ weights.T)


def test_embedding_gradients_add_up_by_index(gpu, random):
    pattern = "embedding_backward_feature_kernel<c10::BFloat16, float, long>"
    kernel = TORCH.kernel("Embedding", pattern, BOTH_WAYS)
    indices, gradient = random.integers(6, size=50), random.integers(-4, 5, (50, 40))
    out = BF16.encode(np.zeros((6, 40)))
    values = [indices, BF16.encode(gradient), out, 50, 40, -1]
    run(gpu, kernel, 2, (32, 32), "P P P i q i", values, shared=8192)
    assert_equal(BF16, out, np.eye(6)[indices].T @ gradient)


def test_softmax_of_short_rows_runs_in_a_warp(gpu, random):
    pattern = "softmax_warp_forward<c10::BFloat16, c10::BFloat16, float, 7, false, false>"
    kernel = TORCH.kernel("SoftMax", pattern, BOTH_WAYS)
    x, out = BF16.encode(random.normal(0, 2, (11, 100))), BF16.blank(11, 100)
    run(gpu, kernel, 2, (32, 4), "P P i i i P i ?", [out, x, 11, 100, 100, 0, -1, False])
    assert_close(BF16, out, reference.softmax(BF16.decode(x)))


def test_log_softmax_of_long_rows_runs_in_a_block(gpu, random):
    pattern = "cunn_SoftMaxForward<8, c10::BFloat16, float, c10::BFloat16, .*LogSoftMax"
    kernel = TORCH.kernel("SoftMax", pattern, BOTH_WAYS)
    x, out = BF16.encode(random.normal(0, 2, (3, 2501))), BF16.blank(3, 2501)
    run(gpu, kernel, 3, 128, "P P i", [out, x, 2501], shared=512)
    assert_close(BF16, out, np.log(reference.softmax(BF16.decode(x))))


@pytest.mark.parametrize(
    ("rms", "formula"), [("false", reference.layer_norm), ("true", reference.rms_norm)]
)
def test_a_norm_scales_rows_in_bf16(gpu, random, rms, formula):
    pattern = f"vectorized_layer_norm_kernel<c10::BFloat16, float, {rms}>"
    kernel = TORCH.kernel("layer_norm_kernel", pattern, BOTH_WAYS)
    x, weight = BF16.encode(random.normal(1, 2, (3, 768))), BF16.encode(random.normal(size=768))
    out = BF16.blank(3, 768)
    values = [768, EPSILON, x, weight, 0, F32.blank(3), F32.blank(3), out]
    run(gpu, kernel, 3, (32, 4), "i f P P P P P P", values, shared=24)
    assert_close(BF16, out, formula(BF16.decode(x), EPSILON) * BF16.decode(weight))


def int4_fragments(q):
    """Each lane's word holds its part of two 16-deep tiles, even columns in the low half."""
    tiles = q.reshape(len(q) // 8, 8, -1, 4, 4, 2)  # tile, row, pair of tiles, register, lane, half
    shifts = 4 * np.arange(4)[:, None, None] + 16 * np.arange(2)
    return (tiles << shifts).sum((3, 5)).swapaxes(1, 2).astype(np.uint32)


def test_int4_weights_multiply_on_tensor_cores(gpu, random):
    pattern = "tinygemm_m16n8k16_chunk_kernel<.*BLayout_TC_int4<2, 32>"
    kernel = TORCH.kernel("int4mm", pattern, "fma.rn.bf16x2 f32.bf16.bf16.f32")
    m, n, k = 13, 16, 320
    a, q = BF16.encode(random.normal(size=(m, k))), random.integers(16, size=(n, k))
    groups, out = BF16.encode(random.normal(0, 0.1, (k // 32, n, 2))), BF16.blank(m, n)
    values = [a, int4_fragments(q), groups, out, m, n, k, 1, n // 8, k // 16]
    run(gpu, kernel, (1, n // 8), (32, 8), "P P P P i i i i i i", values, exact=False)
    scale, zero = BF16.decode(groups).repeat(32, 0).T
    assert_close(BF16, out, BF16.decode(a) @ BF16.round((q - 8) * scale + zero).T)


@pytest.mark.parametrize(("name", "form"), [("bf16", BF16), ("f16", F16)], ids=["bf16", "f16"])
def test_memory_efficient_attention_matches_plain_attention(gpu, random, name, form):
    pattern = f"fmha_cutlassF_{name}_aligned_64x64_rf_sm80"
    kernel = TORCH.kernel(f"cutlassF_{name}_aligned", pattern, "cp.async ldmatrix mma.sync")
    queries, keys, width, scale = 40, 100, 64, 0.125
    q = form.encode(random.normal(size=(queries, width)))
    k, v = form.encode(random.normal(size=(2, keys, width)))
    out = form.blank(queries, width)
    sizes = [width, width, queries, keys, keys]
    values = [q, k, v, out, scale, *sizes, width, width, width, 0, width, 1, 1]
    # Biases, sequence starts, masks, the strides of heads and batches, and dropout are zero.
    run(gpu, kernel, 1, (32, 4), "3P40xP20xf5i4x5i52x2i72x", values, shared=40 << 10, exact=False)
    weights = reference.softmax(form.decode(q) @ form.decode(k).T * scale)
    assert_close(form, out, weights @ form.decode(v), noise=form.epsilon)
