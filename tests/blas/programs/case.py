"""One call of a GEMM function or of cublasLtMatmul, as a test describes it to multiply.py."""

from dataclasses import dataclass, field

LT = "cublasLtMatmul"
HOST, DEVICE, VECTORS, ALPHA_VECTOR_BETA_ZERO, ALPHA_VECTOR_BETA_HOST = range(5)
RELU, BIAS, GELU = 2, 4, 32
OUTER_VECTOR = 3
TENSOR_OP_MATH, PEDANTIC_MATH, TF32_MATH = 1, 2, 3
DEFAULT_TENSOR_OP = 99

# Each compute type's number, and the type that it sums in.
COMPUTE = {
    "16F": (64, "f16"),
    "16F_PEDANTIC": (65, "f16"),
    "32F": (68, "f32"),
    "32F_PEDANTIC": (69, "f32"),
    "64F": (70, "f64"),
    "64F_PEDANTIC": (71, "f64"),
    "32I": (72, "i32"),
    "32I_PEDANTIC": (73, "i32"),
    "32F_FAST_16F": (74, "f32"),
    "32F_FAST_16BF": (75, "f32"),
    "32F_FAST_TF32": (77, "f32"),
    "32F_EMULATED_16BFX9": (78, "f32"),
    # cuBLAS 10 takes a data type in its place.
    "R_32F": (0, "f32"),
    "R_64F": (1, "f64"),
    "R_16F": (2, "f16"),
    "R_32I": (10, "i32"),
}


@dataclass
class Case:
    entry: str = "cublasGemmEx"
    types: str = "f32 f32 f32"  # of A, B and C, and of D if it differs from C
    compute: str = "32F"
    m: int = 16
    n: int = 16
    k: int = 16
    transa: int = 1
    transb: int = 0
    batches: int = 1
    alpha: float = 2
    beta: float = 1
    pointer_mode: int = HOST
    stream: str = "legacy"  # or "own", "per-thread", "graph"
    math: int = 0
    algo: int = -1
    seed: int = 0
    # For A, B, C and D, in elements: room after each column, before the first, after each matrix.
    # A gap of None gives every batch the same matrix.
    pads: tuple = (0, 0, 0, 0)
    offsets: tuple = (0, 0, 0, 0)
    gaps: tuple = (0, 0, 0, 0)
    fill: float | None = None  # every element of A and B, in place of random ones
    nan_in_a: bool = False
    # With k = 1: A and B run through their types' bit patterns, and rounding must be exactly right.
    sweep: bool = False
    # Arguments that replace the right ones, by their names in the manual.
    wrong: dict = field(default_factory=dict)

    # cuBLASLt alone.
    orders: tuple = (0, 0, 0)  # 1 is row-major; D has C's
    c_is: str = "d"  # or "separate", "broadcast", "null"
    pointer_array: bool = False
    epilogue: int = 0
    scales: str = ""  # those that are set, of "abcd"
    scale_mode: int = 0
    amax: bool = False
    heuristic: bool = False
    preference: dict = field(default_factory=dict)

    @property
    def matrix_types(self):
        names = self.types.split()
        return [*names[:3], names[-1]]

    @property
    def sum_type(self):
        return COMPUTE[self.compute][1]

    @property
    def scale_type(self):
        return "f32" if self.matrix_types[3] == "i8" else self.sum_type

    @property
    def bias_type(self):
        a, _, c, d = self.matrix_types
        if a not in ("e4m3", "e5m2"):
            return d
        return "f16" if c == "f16" else "bf16"

    @property
    def indirect(self):
        return self.pointer_array or ("Batched" in self.entry and "Strided" not in self.entry)

    @property
    def narrowed_to(self):
        """The least precise type to which the caller lets cuBLAS round single-precision inputs."""
        if self.matrix_types[0] != "f32":
            return None
        if self.compute == "32F_FAST_16BF":
            return "bf16"
        # TF32 has half precision's 11 bits.
        fast = "FAST" in self.compute or self.math in (TENSOR_OP_MATH, TF32_MATH)
        return "f16" if fast or self.algo >= DEFAULT_TENSOR_OP else None
