"""The GEMM fallbacks against this machine's cuBLAS: results, real refusals and speed."""

import json
import sys
from functools import cache, partial

from harness import HERE, Skipped, expect, run, values

RETRY, CONVERT, KERNEL = "cublas-retry", "cublas-convert", "cublas-kernel"
EX, LT = "cublasGemmEx", "cublasLtMatmul"
INT8, BF16, FP8 = "i8 i8 i32", "bf16 bf16 bf16", "e4m3 e4m3 bf16"
# Calls that some or all GPUs refuse.
AWKWARD = {
    "int8-odd-lda": {"entry": EX, "types": INT8, "pad": 1},
    "int8-whisper": {"entry": EX, "types": INT8, "size": (51866, 24, 1280)},
    "int8-untransposed": {"entry": LT, "types": INT8, "transa": 0, "pad": 1},
    "bf16": {"entry": "cublasGemmStridedBatchedEx", "types": BF16},
    "fp8": {"entry": LT, "types": FP8},
    "fp8-untransposed": {"entry": LT, "types": FP8, "transa": 0},
    "fp8-odd-k": {"entry": LT, "types": FP8, "size": (32, 16, 21)},
}
# The fallback, its types, the types of the cuBLAS call to compare it with, and the greatest ratio.
TARGETS = {
    "convert-bf16": (CONVERT, BF16, "f32 f32 f32", 1.15),
    "convert-int8": (CONVERT, INT8, INT8, 1.15),
    "kernel-f32": (KERNEL, "f32 f32 f32", "f32 f32 f32", 1.5),
}


def client(*arguments, **options):
    output, events = run(sys.executable, "-B", HERE / "gemm_client.py", *arguments, **options)
    assert output.startswith("{"), output[-2000:]
    return json.loads(output), events


@cache
def machine():
    return client(shim=False)[0]


def multiply(call, **options):
    if machine()["library"] is None:
        raise Skipped("no cuBLAS starts here: copy libcublas and libcublasLt to this folder")
    call = {"library": machine()["library"], "size": [1040] * 3} | call
    if machine()["simulated"]:
        # Kernels are interpreted there. The remainder is what makes cuBLAS refuse.
        call["size"] = [16 + length % 16 for length in call["size"]]
    return client(json.dumps(call), **options)


def by_fallback(method, call):
    found, events = multiply(call, GPUSHIM_FORCE_GEMM=method)
    expect((found["status"], found.get("right"), values(events, "method")), (0, True, {method}))
    return found


def forced(method, entry, types, graph):
    call = {"entry": entry, "types": types, "graph": graph == "graph"}
    alone = multiply(call, shim=False)[0]
    if alone["status"] != 0:
        raise Skipped(f"cuBLAS gives {alone['status']} here, so there is nothing to compare with")
    expect(by_fallback(method, call)["digest"], alone["digest"])


def refused(name):
    status = multiply(AWKWARD[name], shim=False)[0]["status"]
    if status == 0:
        raise Skipped("cuBLAS takes this call here")
    found, events = multiply(AWKWARD[name])
    expect((found["status"], found.get("right")), (0, True))
    return f"cuBLAS gave {status}, and {events[-1]['method']} served"


def mixed_types_stay_refused():
    call = {"entry": EX, "types": "f16 f32 f32"}
    status = multiply(call, shim=False)[0]["status"]
    assert status != 0, "cuBLAS multiplies f16 by f32 here"
    expect(multiply(call)[0]["status"], status)
    return f"cuBLAS gave {status}"


def speed(name):
    method, types, beneath, target = TARGETS[name]
    call = {"entry": EX, "size": [4096] * 3, "timed": True}
    ours = by_fallback(method, call | {"types": types})["ms"]
    entry = "cublasSgemm_v2" if beneath.startswith("f32") else EX
    theirs = multiply(call | {"entry": entry, "types": beneath}, shim=False)[0]["ms"]
    if machine()["simulated"]:
        raise Skipped("not measured: simgpu's times say nothing about a GPU")
    note = f"{ours / theirs:.2f} times {entry} ({ours:.3f} and {theirs:.3f} ms; target {target})"
    assert ours / theirs <= target, note
    return note


def checks():
    yield from (partial(refused, name) for name in AWKWARD)
    yield partial(mixed_types_stay_refused)
    for method in (RETRY, CONVERT, KERNEL):
        for types in ("f64 f64 f64", "f32 f32 f32", "f16 f16 f16", BF16, INT8):
            yield partial(forced, method, EX, types, "stream")
        if method != CONVERT:
            yield partial(forced, method, EX, "f16 f16 f32", "graph")
        yield partial(forced, method, LT, FP8, "stream")
    yield from (partial(speed, name) for name in TARGETS)
