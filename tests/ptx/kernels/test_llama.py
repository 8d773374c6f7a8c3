"""llama.cpp's kernels, built for sm_80, against NumPy."""

import numpy as np
import pytest
import reference
from libraries import LLAMA
from quants import ACTIVATIONS, QUANTS, tiled_activations
from reference import BF16, F16, F32, assert_close, assert_equal
from running import run

TYPES = {"float": F32, "__half": F16, "__nv_bfloat16": BF16}
EPSILON = 1e-5
# A product's channel and sample: a divider and three strides each, which one matrix does not use.
BATCH_LAYOUT, NO_BATCH = "3I I I I 3I I I I", [0] * 12


@pytest.mark.parametrize(
    ("source", "result", "using"),
    [
        ("float", "__nv_bfloat16", "cvt.rn.bf16.f32"),
        ("__half", "__nv_bfloat16", "cvt.rn.bf16.f32"),
        ("__nv_bfloat16", "__half", ""),
    ],
    ids=["f32_to_bf16", "f16_to_bf16", "bf16_to_f16"],
)
def test_a_conversion_rounds_to_nearest_even(gpu, random, source, result, using):
    kernel = LLAMA.kernel("convert", f"convert_unary<{source}, {result}>", using)
    x = TYPES[source].encode(reference.rounding_cases(random))
    y = TYPES[result].blank(x.size)
    run(gpu, kernel, x.size // 256, 256, "P P q q q q q q", [x, y, x.size, 1, 1, 0, 0, 0])
    assert_equal(TYPES[result], y, TYPES[source].decode(x))


def test_swiglu_gates_halves(gpu, random):
    kernel = LLAMA.kernel("unary", "unary_gated_op_kernel<.*op_silu, __half>")
    x, gate = F16.encode(random.normal(0, 2, (2, 1000)))
    y = F16.blank(1000)
    run(gpu, kernel, 4, 256, "P P P q q q q", [x, gate, y, 1000, 250, 250, 250])
    assert_close(F16, y, reference.silu(F16.decode(x)) * F16.decode(gate))


@pytest.mark.parametrize("name", ["q4_0", "q5_0", "q8_0"])
def test_blocks_dequantise_to_bf16(gpu, random, name):
    pattern = f"dequantize_block<.*dequantize_{name}, __nv_bfloat16>"
    kernel = LLAMA.kernel("convert", pattern, "cvt.rn.bf16.f32")
    blocks, values = QUANTS[name].matrix(random, 3, 1024)
    y = BF16.blank(3, 1024)
    run(gpu, kernel, (2, 3), 256, "P P q q q q q q", [blocks, y, 1024, 3, 1, 32, 0, 0])
    assert_equal(BF16, y, values)


@pytest.mark.parametrize(("name", "threads"), [("q4_K", 32), ("q6_K", 64), ("mxfp4", 32)])
def test_large_blocks_dequantise_to_f16(gpu, random, name, threads):
    kernel = LLAMA.kernel("convert", f"dequantize_block_{name}<__half>")
    blocks, values = QUANTS[name].matrix(random, 4, 256)
    y = F16.blank(4, 256)
    run(gpu, kernel, 4, threads, "P P", [blocks, y])
    assert_close(F16, y, values)


def test_rows_are_summed(gpu, random):
    kernel = LLAMA.kernel("sumrows", "reduce_rows_f32<false>")
    x, y = F32.encode(random.normal(size=(5, 1500))), F32.blank(5)
    run(gpu, kernel, 5, 128, "P P i", [x, y, 1500], shared=128)
    assert_close(F32, y, F32.decode(x).sum(1))


def test_argmax_finds_each_rows_largest(gpu, random):
    x, y = F32.encode(random.normal(size=(5, 700))), np.full(5, -1, np.int32)
    run(gpu, LLAMA.kernel("argmax", "argmax_f32"), 5, 128, "P P q", [x, y, 700])
    assert y.tolist() == x.argmax(1).tolist()


def test_equal_elements_are_counted_with_a_warp_reduction(gpu, random):
    kernel = LLAMA.kernel("count-equal", "count_equal<int>", "redux.sync")
    x, y = random.integers(3, size=(2, 1000), dtype=np.int32)
    count = np.zeros(1, np.int64)
    run(gpu, kernel, 8, 32, "P P P q q", [x, y, count, 128, 1000])
    assert count[0] == (x == y).sum()


def test_softmax_scales_and_masks(gpu, random):
    kernel = LLAMA.kernel("softmax", "soft_max_f32<true, 0, 0, __half>")
    rows, columns, scale = 4, 300, 0.5
    x, y = F32.encode(random.normal(0, 3, (rows, columns))), F32.blank(rows, columns)
    mask = F16.encode(random.choice([0, -1, -np.inf], (rows, columns)))
    shape = [1, 1, columns, rows, rows, columns, rows, 1, 1, mask.strides[0], 0, 0, 1, 1]
    values = [x, mask, 0, y, *shape, scale, 0, 1, 1]
    # One warp: with more, this release's two reductions race for one buffer, even as shipped.
    run(gpu, kernel, rows, 32, "P P P P qI12q4f", values, shared=2048)
    assert_close(F32, y, reference.softmax(F32.decode(x) * scale + F16.decode(mask)))


def test_layer_norm_centres_and_scales_rows(gpu, random):
    kernel = LLAMA.kernel("norm", " norm_f32<32>")
    x, y = F32.encode(random.normal(1, 2, (4, 300))), F32.blank(4, 300)
    run(gpu, kernel, 4, 32, "P P i q q q f", [x, y, 300, 300, 0, 0, EPSILON])
    assert_close(F32, y, reference.layer_norm(F32.decode(x), EPSILON))


def test_rms_norm_scales_rows(gpu, random):
    kernel = LLAMA.kernel("norm", "rms_norm_f32<256, false, false>")
    x, y = F32.encode(random.normal(1, 2, (4, 700))), F32.blank(4, 700)
    layout = "P P i q q q f" + " 8x 8x 8x 8x 12x 12x 12x 12x" * 2  # no fused product or sum
    run(gpu, kernel, 4, 256, layout, [x, y, 700, 700, 0, 0, EPSILON], shared=128)
    assert_close(F32, y, reference.rms_norm(F32.decode(x), EPSILON))


@pytest.mark.parametrize(
    ("name", "vectors"),
    [("q4_0", 1), ("q5_0", 1), ("q8_0", 1), ("q4_K", 1), ("q6_K", 1), ("q4_0", 4)],
)
def test_quantised_dot_products_match(gpu, random, name, vectors):
    quant, rows, depth = QUANTS[name], 8, 2048
    pattern = rf"mul_mat_vec_q<\(ggml_type\){quant.number}, {vectors}, false>"
    kernel = LLAMA.kernel("mmvq", pattern, "dp4a")
    x, weights = quant.matrix(random, rows, depth)
    y, activations = ACTIVATIONS.matrix(random, vectors, depth)
    product = F32.blank(vectors, rows)
    values = [x, y, 0, product, depth, depth // quant.block, depth // 32, rows, *NO_BATCH]
    blocks = rows if vectors == 1 else rows // 2
    run(gpu, kernel, blocks, (32, 4), f"P P P 32x P I 12x I I I {BATCH_LAYOUT}", values)
    assert_close(F32, product, activations @ weights.T)


def test_a_bf16_matrix_multiplies_a_vector(gpu, random):
    kernel = LLAMA.kernel("mmvf", "mul_mat_vec_f<__nv_bfloat16, float, 1, 64, false>")
    x, y = BF16.encode(random.normal(size=(8, 600))), F32.encode(random.normal(size=600))
    product = F32.blank(8)
    values = [x, y, 0, product, 300, 1, 600, 300, 8, *NO_BATCH]
    run(gpu, kernel, 8, 64, f"P P P 32x P i i i i i {BATCH_LAYOUT}", values, shared=128)
    assert_close(F32, product, BF16.decode(x) @ F32.decode(y))


@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q6_K"])
def test_quantised_matrices_multiply_on_integer_tensor_cores(gpu, random, name):
    quant, rows, columns, depth = QUANTS[name], 128, 8, 512
    pattern = rf"mul_mat_q<\(ggml_type\){quant.number}, {columns}, false>"
    kernel = LLAMA.kernel(f"mmq-instance-{name.lower()}", pattern, "ldmatrix s32.s8.s8.s32")
    x, weights = quant.matrix(random, rows, depth)
    y, activations = tiled_activations(random, columns, depth, quant.needs_sums)
    product = F32.blank(columns, rows)
    sizes = [depth, rows, columns, depth // quant.block, columns, rows]
    values = [x, y, 0, 0, product, 0, *sizes, *[1, 1, 0, 0, 0] * 2, columns]
    run(gpu, kernel, 1, (32, 8), "P " * 6 + "i " * 17, values, shared=41 * 1024)
    assert_close(F32, product, activations @ weights.T)


@pytest.mark.parametrize(
    ("element", "form", "packed", "using"),
    [
        ("__half2", F16, 2, "f32.f16.f16.f32"),
        ("__nv_bfloat162", BF16, 2, "f32.bf16.bf16.f32"),
        ("float", F32, 1, "f32.tf32.tf32.f32"),
    ],
    ids=["f16", "bf16", "tf32"],
)
def test_matrices_multiply_on_float_tensor_cores(gpu, random, element, form, packed, using):
    pattern = f"mul_mat_f<{element}, 32, 8, 2, false>"
    kernel = LLAMA.kernel("mmf-instance-ncols_8", pattern, f"ldmatrix {using}")
    rows, columns, depth = 64, 8, 256
    # tf32 holds every f16, so no input is cut short.
    x = form.encode(F16.round(random.normal(size=(rows, depth))))
    y = F32.encode(F16.round(random.normal(size=(columns, depth))))
    product, stride = F32.blank(columns, rows), depth // packed
    values = [x, y, 0, product, stride, columns, 1, stride, stride, rows, 0, 0, *[1, 0, 0, 0] * 2]
    run(gpu, kernel, 2, (32, 2), "P " * 4 + "i " * 16, values, shared=8192, exact=False)
    assert_close(F32, product, form.round(y) @ form.decode(x).T)


def test_flash_attention_matches_plain_attention(gpu, random):
    source = "fattn-mma-f16-instance-ncols1_4-ncols2_2"
    using = "cp.async .trans f32.f16.f16.f32 f16.f16.f16.f16"
    kernel = LLAMA.kernel(source, "flash_attn_ext_f16<64, 64, 4, 2, false, false>", using)
    heads, queries, keys, width, scale = 2, 4, 256, 64, 0.125
    q = F32.encode(F16.round(random.normal(size=(heads, queries, width))))
    k, v = F16.encode(random.normal(size=(2, keys, width)))
    mask = F16.encode(random.choice([0, -1, -np.inf], (queries, keys)))
    out = F32.blank(queries, heads, width)
    layout = "P " * 8 + "f f f f I f  i 3I i i i i i  i i i i i i q  i i q  i i i i i q"
    values = [
        *[q, k, v, mask, 0, 0, out, 0, scale, 0, 1, 1, heads, 0],
        *[width, *reference.divider(queries), queries, heads, 1, q.strides[1], q.strides[0], 0],
        *[width, keys, 1, 1, k.strides[0], 0, 0, v.strides[0], 0, 0],
        *[queries, 1, 1, mask.strides[0], 0, 0],
    ]
    run(gpu, kernel, 1, (32, 4), layout, values, shared=40 * 1024, exact=False)
    weights = reference.softmax(F32.decode(q) @ F16.decode(k).T * scale + F16.decode(mask))
    assert_close(F32, out, (weights @ F16.decode(v)).swapaxes(0, 1), noise=4 * F16.epsilon)
