"""Loads and runs PTX that is newer than the driver, whichever driver that is."""

import ctypes
import sys

KERNEL = """
.target sm_50
.address_size 64
.visible .entry answer(.param .u64 out) {
  .reg .u64 %address;
  ld.param.u64 %address, [out];
  st.u32 [%address], 42;
  ret;
}
"""


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with status {status}")

    context, module, kernel, out = (ctypes.c_void_p() for _ in range(4))
    number = ctypes.c_int()
    call("cuInit", 0)
    call("cuDriverGetVersion", ctypes.byref(number))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    # CUDA x.y reads at most PTX (x-4).y.
    version = (number.value // 1000 * 10 - 40 + number.value % 1000 // 10 + 1) / 10
    call("cuModuleLoadData", ctypes.byref(module), f".version {version}{KERNEL}".encode())
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"answer")
    call("cuMemAlloc_v2", ctypes.byref(out), ctypes.c_size_t(4))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(out))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", ctypes.byref(number), out, ctypes.c_size_t(4))
    print(f"the kernel wrote {number.value}")


if __name__ == "__main__":
    main()
