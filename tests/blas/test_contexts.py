"""Where a fallback's kernels are loaded, and what the trace says of the way there. On simgpu."""

import cc
from places import BUILD
from running import CONVERT, KERNEL, script

PRELUDE = """
import struct, threading
start()
one, zero = c.c_int(1), c.c_int(0)
def prepare(number):
    blas = Blas("libcublas.so.11")
    odd, result = Operand(upload(bytes([number] * 5)), "i8", 5), Operand(allocate(4), "i32", 1)
    def multiply():
        scalars = {"alpha": c.addressof(one), "beta": c.addressof(zero)}
        operands = odd, odd, result
        print(blas.gemm("cublasGemmEx", transa=1, transb=0, m=1, n=1, k=5, **scalars, operands=operands, compute=72))
    return multiply, lambda: print(*struct.unpack("i", read(result.address, 4)))
"""
ONCE = "for step in prepare(2): step()\n"


def run(text, gpu="sm_80", driver="11.8", **env):
    return script(PRELUDE + text, sim=f"--gpu {gpu} --driver {driver} --cublas 11", env=env)


def test_kernels_are_loaded_again_after_a_reset_on_a_driver_without_context_ids():
    done = run(ONCE + "check(cuda.cuDevicePrimaryCtxReset_v2, 0); start()\n" + ONCE)
    assert (done.out.split(), done.methods) == (["0", "20"] * 2, {CONVERT})


def test_a_thread_without_a_context_uses_the_first_gpu_as_cublas_would():
    text = """
multiply, show = prepare(3)
thread = threading.Thread(target=multiply)
thread.start(), thread.join(), show()
"""
    assert run(text, GPUSHIM_FORCE_GEMM=KERNEL).out.split() == ["0", "45"]


def test_a_repair_says_why_the_faster_method_did_not_serve():
    (repair,) = run(ONCE, gpu="sm_60").of("repair")
    assert repair["method"] == KERNEL
    assert f"{CONVERT}: multiplying CUDA_R_8I copies failed" in repair["detail"]


def test_a_skipped_method_is_traced_as_a_refusal_though_the_next_one_serves():
    done = run(ONCE, GPUSHIM_SKIP=f"method={CONVERT}")
    assert (done.out.split(), done.methods) == (["0", "20"], {KERNEL})
    assert [event["method"] for event in done.of("refusal")] == [CONVERT]


def test_a_fallback_does_not_spoil_the_capture_of_another_thread():
    """ml-explore/mlx#2850: stream-ordered memory is among the calls that such a capture forbids."""
    text = """
multiply, show = prepare(3)
stream = made(cuda.cuStreamCreate, 1)
thread = threading.Thread(target=lambda: (start(), multiply()))
captured(stream, lambda: (thread.start(), thread.join()))
show()
"""
    done = run(text)
    assert (done.out.split(), done.methods) == (["0", "45"], {CONVERT})


CALLER = """
int multiply(void* handle, void* odd, void* result) {
  int one = 1, zero = 0;
  return cublasGemmEx(handle, 1, 0, 1, 1, 5, &one, odd, 3, 5, odd, 3, 5, &zero, result, 10, 1, 72, -1);
}
"""


def test_a_skipped_library_is_not_served_a_shape_that_was_repaired_for_another(tmp_path):
    cublas = cc.linked_to(BUILD / "sim" / "cublas-11" / "libcublas.so.11")
    callers = [cc.library(tmp_path / f"lib{name}.so", CALLER, *cublas) for name in ("a", "b")]
    text = f"""
arguments = Blas("libcublas.so.11").handle, P(upload(bytes(5))), P(allocate(4))
print(*(c.CDLL(path).multiply(*arguments) for path in {list(map(str, callers))} * 2))
"""
    assert run(text, GPUSHIM_SKIP="library=libb.so").out.split() == ["0", "15"] * 2
