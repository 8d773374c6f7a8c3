"""multiply.py MAJOR < CASES: makes each call, and prints its status and what is wrong with it."""

import ctypes as c
import json
import sys
from dataclasses import replace
from functools import cache

import blas_client as client
import case as cases
import numpy as np
import reference
from formats import decode, encode, rounded
from matrices import Matrices

PER_THREAD_STREAM = 2
NON_BLOCKING = 1


@cache
def blas():
    return client.Blas(f"libcublas.so.{sys.argv[1]}")


@cache
def lt():
    return client.Lt(f"libcublasLt.so.{sys.argv[1]}")


class Call:
    def __init__(self, case):
        self.case = case
        self.random = np.random.default_rng(case.seed)
        m, n, k = case.m, case.n, case.k
        self.a = self.matrices(0, (k, m) if case.transa else (m, k))
        self.b = self.matrices(1, (n, k) if case.transb else (k, n))
        self.c = self.d = self.matrices(3, (m, n))
        if case.c_is != "d":
            self.c = self.matrices(2, (m, n), ld=0 if case.c_is == "broadcast" else None)
        self.factors = dict(self.device_factors())
        self.host = {name: c.create_string_buffer(8) for name in ("alpha", "beta")}
        self.amax = Matrices("f32", (1, 1, 1)) if case.amax else None

    def matrices(self, which, shape, ld=None):
        case = self.case
        return Matrices(
            case.matrix_types[which],
            (case.batches, *shape),
            order=case.orders[min(which, 2)],
            ld=ld,
            pad=case.pads[which],
            offset=case.offsets[which],
            gap=case.gaps[which],
            indirect=case.indirect,
        )

    def device_factors(self):
        case, mode = self.case, self.case.pointer_mode
        scalar, rows = (1, 1, 1), (1, case.m, 1)
        each_batch = (case.batches, case.m, 1)
        if mode != cases.HOST:
            shapes = {cases.DEVICE: scalar, cases.ALPHA_VECTOR_BETA_HOST: each_batch}
            yield "alpha", Matrices(case.scale_type, shapes.get(mode, rows))
        if mode in (cases.DEVICE, cases.VECTORS):
            yield "beta", Matrices(case.scale_type, scalar if mode == cases.DEVICE else rows)
        if case.epilogue & cases.BIAS:
            yield "bias", Matrices(case.bias_type, rows if case.seed % 2 else each_batch)
        vectors = {"a": rows, "b": (1, 1, case.n)} if case.scale_mode else {}
        for which in case.scales:
            yield f"scale_{which}", Matrices("f32", vectors.get(which, scalar))

    def numbers(self, matrices, magnitude=1.0):
        if matrices.type in ("i8", "i32"):
            return self.random.integers(-128, 128, matrices.shape)
        return rounded(self.random.normal(size=matrices.shape) * magnitude, matrices.type)

    def operand_values(self, matrices, magnitude):
        case = self.case
        if case.sweep:
            # An odd step, so that 256 elements of one byte are all the values there are.
            words = (np.arange(np.prod(matrices.shape)) * 257 + case.seed).reshape(matrices.shape)
            data = words.astype(np.uint16)[..., None].view(np.uint8)
            return decode(data[..., : client.SIZES[matrices.type]], matrices.type)
        if case.fill is not None:
            return np.full(matrices.shape, case.fill)
        # Beyond half precision's range, wherever the type allows, so that a detour through it shows.
        wide = matrices.type in ("bf16", "f32", "f64") and not case.narrowed_to
        return self.numbers(matrices, magnitude if wide else 1)

    def fill(self, round_):
        """Puts new numbers on the device, and gives the reference's arguments."""
        case = self.case
        alpha, beta = (rounded(one, case.scale_type) for one in (case.alpha, case.beta))
        if case.pointer_mode == cases.ALPHA_VECTOR_BETA_ZERO:
            beta = np.float64(0)
        values = {"alpha": alpha, "beta": beta, "bias": 0} | {f"scale_{one}": 1 for one in "abcd"}
        for name, factor in self.factors.items():
            if name in ("alpha", "beta") and case.pointer_mode == cases.DEVICE:
                values[name] = factor.store(np.full(factor.shape, values[name] * (1 + round_)))
            else:
                values[name] = factor.store(self.numbers(factor))
        left = self.operand_values(self.a, 2.0**20)
        if case.nan_in_a:
            left[:, :1, :1] = np.nan
        a, b = self.a.store(left), self.b.store(self.operand_values(self.b, 2.0**-20))
        self.d.store(None)
        old = self.c.store(self.numbers(self.c) if np.any(values["beta"]) else None)
        if self.amax:
            self.amax.store(None)
        a, b = (a.swapaxes(1, 2) if case.transa else a), (b.swapaxes(1, 2) if case.transb else b)
        return values | {"a": a, "b": b, "c": old}

    def scalar(self, name):
        if name in self.factors:
            return self.factors[name].address
        type_ = self.case.scale_type
        self.host[name].raw = encode(rounded(getattr(self.case, name), type_), type_).tobytes()
        return c.addressof(self.host[name])

    def operands(self, matrices):
        wrong = self.case.wrong
        for name, one in zip("ABCD", matrices, strict=False):
            null = name == "C" and self.case.c_is == "null"
            yield replace(
                one.operand,
                address=wrong.get(name, None if null else one.operand.address),
                ld=wrong.get(f"ld{name.lower()}", one.operand.ld),
                rows=wrong.get(f"{name}rows", one.operand.rows),
            )

    def arguments(self):
        case = self.case
        right = {
            name: getattr(case, name) for name in ("transa", "transb", "m", "n", "k", "batches")
        }
        right |= {name: self.scalar(name) for name in ("alpha", "beta")}
        right["compute"] = cases.COMPUTE[case.compute][0]
        return {name: case.wrong.get(name, value) for name, value in right.items()}

    def gemm(self, stream):
        state = {
            "Stream_v2": stream.value,
            "PointerMode_v2": self.case.pointer_mode,
            "MathMode": self.case.math,
        }
        for name, value in state.items():
            if status := blas().call(f"cublasSet{name}", client.P(value)):
                return status

        def now():
            return [blas().get(f"cublasGet{name}", client.P) for name in state]

        before = now()
        operands = self.operands((self.a, self.b, self.d))
        status = blas().gemm(
            self.case.entry, operands=operands, algo=self.case.algo, **self.arguments()
        )
        assert now() == before, "the handle's settings changed"
        return status

    def matmul(self, stream):
        case, given = self.case, self.arguments()
        operands = list(self.operands((self.a, self.b, self.c, self.d)))
        attributes = {name: one.address for name, one in self.factors.items()}
        attributes |= {
            f"{name}_stride": case.m for name, one in self.factors.items() if one.shape[0] > 1
        }
        attributes |= {
            "pointer_mode": case.pointer_mode,
            "transa": given["transa"],
            "transb": given["transb"],
            "epilogue": case.epilogue,
            "mode_a": case.scale_mode,
            "mode_b": case.scale_mode,
            "amax": self.amax and self.amax.address,
            "preference": case.preference,
        }
        with lt().described(
            given["compute"], case.scale_type, operands, **attributes
        ) as descriptors:
            status, algo = lt().heuristic(descriptors) if case.heuristic else (0, None)
            if case.heuristic and algo is None:
                return f"no algorithm: {status}"
            return lt().matmul(descriptors, given["alpha"], given["beta"], operands, algo, stream)

    def submit(self, stream):
        status = self.matmul(stream) if self.case.entry == cases.LT else self.gemm(stream)
        # Host scalars are read during the call, and never later.
        for buffer in self.host.values():
            buffer.raw = b"\xff" * 8
        return status

    def judge(self, values):
        client.check(client.cuda.cuCtxSynchronize)
        low, high, unscaled = reference.limits(self.case, **values)
        found = self.d.load()
        wrong = np.argwhere(~((low <= found) & (found <= high) | np.isnan(low) & np.isnan(found)))
        for at in map(tuple, wrong[:1]):
            raise AssertionError(
                f"{len(wrong)} wrong, as {found[at]} for {low[at]} to {high[at]} at {list(map(int, at))}"
            )
        assert self.d.has_its_guards(), "bytes between the elements were written"
        for one in (self.a, self.b, self.c, *self.factors.values()):
            assert one is self.d or one.is_unchanged(), "an input was written"
        if self.amax:
            assert np.isclose(self.amax.load().item(), np.abs(unscaled).max(), 1e-4), (
                "amax is wrong"
            )

    def run(self):
        kind = self.case.stream
        stream = client.P(PER_THREAD_STREAM if kind == "per-thread" else None)
        if kind in ("own", "graph"):
            stream = client.made(client.cuda.cuStreamCreate, self.case.seed % 2 * NON_BLOCKING)
        # Handles cannot be made during a capture.
        lt() if self.case.entry == cases.LT else blas()
        values = self.fill(0)
        if kind == "graph":
            status, launch = client.captured(stream, lambda: self.submit(stream))
        else:
            status = self.submit(stream)
        if status != 0 or kind == "graph":
            assert self.d.is_unchanged(), f"the result was written early, with status {status}"
        else:
            self.judge(values)
        for round_ in (0, 1) if status == 0 and kind == "graph" else ():
            values = self.fill(round_)
            launch()
            self.judge(values)
        return status


def outcome(case):
    """The status, or else a sentence."""
    try:
        return Call(case).run()
    except AssertionError as error:
        return str(error)


if __name__ == "__main__":
    np.seterr(invalid="ignore")  # some cases hold NaN and infinity on purpose
    client.start()
    print(json.dumps([outcome(cases.Case(**fields)) for fields in json.load(sys.stdin)]))
