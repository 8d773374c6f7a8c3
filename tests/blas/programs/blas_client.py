"""cuBLAS, cuBLASLt and the driver through ctypes."""

import ctypes as c
from contextlib import contextmanager
from dataclasses import dataclass

P = c.c_void_p
TYPES = {
    "f32": 0,
    "f64": 1,
    "f16": 2,
    "i8": 3,
    "c32": 4,
    "i32": 10,
    "bf16": 14,
    "e4m3": 28,
    "e5m2": 29,
}
SIZES = {"f64": 8, "f32": 4, "i32": 4, "f16": 2, "bf16": 2, "i8": 1, "e4m3": 1, "e5m2": 1}
MATMUL_ATTRIBUTES = {
    "pointer_mode": (2, c.c_int),
    "transa": (3, c.c_int),
    "transb": (4, c.c_int),
    "epilogue": (7, c.c_uint),
    "bias": (8, P),
    "bias_stride": (10, c.c_int64),
    "alpha_stride": (14, c.c_int64),
    "scale_a": (17, P),
    "scale_b": (18, P),
    "scale_c": (19, P),
    "scale_d": (20, P),
    "amax": (21, P),
    "mode_a": (31, c.c_int),
    "mode_b": (32, c.c_int),
    "group_beta_stride": (40, c.c_int64),
    "batch_invariance": (41, c.c_int),
}
LAYOUT_ATTRIBUTES = {
    "order": (1, c.c_int),
    "batches": (5, c.c_int),
    "stride": (6, c.c_int64),
    "pointer_array": (8, c.c_int),
    "group_rows": (9, P),
}
PREFERENCE_ATTRIBUTES = {
    "reductions": (3, c.c_uint),
    "alignment_a": (5, c.c_uint),
    "implementations": (12, c.c_uint64),
}
ZERO_IS_NOT_DEFAULT = ("reductions", "batch_invariance")

cuda = c.CDLL("libcuda.so.1")


def check(function, *arguments):
    status = function(*arguments)
    assert status == 0, f"{function.__name__} gave {status}"


def made(function, *arguments, kind=P):
    result = kind()
    check(function, c.byref(result), *arguments)
    return result


def start(device=0):
    check(cuda.cuInit, 0)
    check(cuda.cuCtxSetCurrent, made(cuda.cuDevicePrimaryCtxRetain, device))


def allocate(size):
    return made(cuda.cuMemAlloc_v2, c.c_size_t(max(size, 1))).value


def write(address, data):
    check(cuda.cuMemcpyHtoD_v2, P(address), data, c.c_size_t(len(data)))


def upload(data):
    address = allocate(len(data))
    write(address, data)
    return address


def read(address, size):
    data = c.create_string_buffer(size)
    check(cuda.cuMemcpyDtoH_v2, data, P(address), c.c_size_t(size))
    return data.raw


def captured(stream, action):
    """What `action` returns, and a function that launches the work that it put on `stream`."""
    check(cuda.cuStreamBeginCapture_v2, stream, 0)
    result, graph = action(), P()
    check(cuda.cuStreamEndCapture, stream, c.byref(graph))
    # A graph with memory nodes allows none of these: a clone, a parent, a second instance.
    clone, parent = made(cuda.cuGraphClone, graph), made(cuda.cuGraphCreate, 0)
    made(cuda.cuGraphAddChildGraphNode, parent, None, c.c_size_t(0), clone)
    *_, executable = (
        made(cuda.cuGraphInstantiateWithFlags, one, c.c_uint64(0)) for one in (graph, graph, parent)
    )
    for one in graph, clone, parent:
        check(cuda.cuGraphDestroy, one)
    return result, lambda: check(cuda.cuGraphLaunch, executable, stream)


@dataclass
class Operand:
    """`rows` and `columns`, and the fields after them, matter to cuBLASLt alone."""

    address: int
    type: str
    ld: int
    stride: int = 0
    rows: int = 0
    columns: int = 0
    order: int = 0
    batches: int = 1
    pointer_array: int = 0
    group_rows: int = 0


class Blas:
    def __init__(self, name):
        self.library = c.CDLL(name)
        self.handle = made(self.library.cublasCreate_v2)

    def call(self, name, *arguments):
        return getattr(self.library, name)(self.handle, *arguments)

    def get(self, name, kind=c.c_int):
        result = kind()
        check(getattr(self.library, name), self.handle, c.byref(result))
        return result.value

    def gemm(
        self,
        entry,
        *,
        transa,
        transb,
        m,
        n,
        k,
        alpha,
        beta,
        operands,
        batches=1,
        compute=None,
        algo=-1,
    ):
        """Any of the GEMM functions, whose name says which arguments it takes."""
        integer = c.c_int64 if entry.endswith("_64") else c.c_int

        def words(operand):
            yield P(operand.address)
            if "Ex" in entry:
                yield TYPES[operand.type]
            yield integer(operand.ld)
            if "Strided" in entry:
                yield c.c_int64(operand.stride)

        left, right, result = map(words, operands)
        arguments = [
            transa,
            transb,
            *map(integer, (m, n, k)),
            P(alpha),
            *left,
            *right,
            P(beta),
            *result,
        ]
        if "Batched" in entry:
            arguments.append(integer(batches))
        if entry.startswith("cublasGemm"):
            arguments += [compute, algo]
        return self.call(entry, *arguments)


class Lt:
    def __init__(self, name):
        self.library = c.CDLL(name)
        self.handle = made(self.library.cublasLtCreate)

    @contextmanager
    def described(self, compute, scale, operands, preference=None, **attributes):
        """The descriptors that a heuristic takes: of the product, A, B, C, D and the preference."""
        live = []

        def create(kind, arguments, table, values):
            descriptor = made(getattr(self.library, f"{kind}Create"), *arguments)
            live.append((kind, descriptor))
            for name, (number, type_) in table.items():
                # An old release may not know an attribute, so a default is not set.
                value = values.get(name)
                if value or (value == 0 and name in ZERO_IS_NOT_DEFAULT):
                    setter = getattr(self.library, f"{kind}SetAttribute")
                    check(
                        setter,
                        descriptor,
                        number,
                        c.byref(type_(value)),
                        c.c_size_t(c.sizeof(type_)),
                    )

        create("cublasLtMatmulDesc", (compute, TYPES[scale]), MATMUL_ATTRIBUTES, attributes)
        for one in operands:
            shape = (TYPES[one.type], *map(c.c_int64, (one.rows, one.columns, one.ld)))
            create("cublasLtMatrixLayout", shape, LAYOUT_ATTRIBUTES, vars(one))
        create("cublasLtMatmulPreference", (), PREFERENCE_ATTRIBUTES, preference or {})
        yield [descriptor for _, descriptor in live]
        for kind, descriptor in live:
            check(getattr(self.library, f"{kind}Destroy"), descriptor)

    def heuristic(self, descriptors):
        """The status, and the first algorithm or None."""
        result, count = c.create_string_buffer(96), c.c_int()
        status = self.library.cublasLtMatmulAlgoGetHeuristic(
            self.handle, *descriptors, 1, result, c.byref(count)
        )
        usable = status == 0 and count.value == 1 and c.c_int.from_buffer(result, 72).value == 0
        if usable:
            checking = self.library.cublasLtMatmulAlgoCheck
            check(checking, self.handle, *descriptors[:5], result, c.create_string_buffer(96))
        return status, result if usable else None

    def matmul(self, descriptors, alpha, beta, operands, algo=None, stream=None):
        pairs = [
            (P(one.address), layout) for one, layout in zip(operands, descriptors[1:5], strict=True)
        ]
        return self.library.cublasLtMatmul(
            self.handle,
            descriptors[0],
            P(alpha),
            *pairs[0],
            *pairs[1],
            P(beta),
            *pairs[2],
            *pairs[3],
            algo,
            None,
            c.c_size_t(0),
            stream,
        )
