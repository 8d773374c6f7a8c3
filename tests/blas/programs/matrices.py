"""Batches of matrices in device memory, with guard bytes wherever there is no element."""

import blas_client as client
import numpy as np
from formats import decode, encode

# A NaN in every floating-point format, so that reading a guard spoils the result too.
GUARD = 0xFF


class Matrices:
    """The allocation ends with the last element, so that simgpu reports any access beyond it."""

    def __init__(self, type_, shape, *, order=0, ld=None, pad=0, offset=0, gap=0, indirect=False):
        batches, rows, columns = self.shape = shape
        run, runs = (columns, rows) if order else (rows, columns)
        ld = max(run + pad, 1) if ld is None else ld
        stride = 0 if gap is None else max(ld * runs, run) + gap
        size = client.SIZES[type_]
        if indirect:
            # Aligned as cublasGemmBatchedEx asks, and backwards, which no stride would give.
            stride, offset = -(-stride // 16) * 16, offset * 16
        starts = offset + stride * np.arange(batches)[:: -1 if indirect else 1]
        steps = (ld, 1) if order else (1, ld)
        self.index = (
            starts[:, None, None]
            + steps[0] * np.arange(rows)[:, None]
            + steps[1] * np.arange(columns)
        )
        self.type = type_
        self.data = np.full((self.index.max(initial=offset) + 1, size), GUARD, np.uint8)
        self.address = client.allocate(self.data.nbytes)
        first = self.address + offset * size
        if indirect:
            first = client.upload((self.address + starts * size).astype(np.uint64).tobytes())
        self.operand = client.Operand(
            first,
            type_,
            ld,
            0 if indirect else stride,
            rows,
            columns,
            order,
            batches,
            int(indirect),
        )

    def store(self, values):
        """Gives the values back as stored, where elements share memory. None leaves guards."""
        self.data[self.index] = GUARD if values is None else encode(values, self.type)
        client.write(self.address, self.data.tobytes())
        return decode(self.data[self.index], self.type)

    def _now(self):
        data = client.read(self.address, self.data.nbytes)
        return np.frombuffer(data, np.uint8).reshape(self.data.shape).copy()

    def load(self):
        return decode(self._now()[self.index], self.type)

    def is_unchanged(self):
        return np.array_equal(self._now(), self.data)

    def has_its_guards(self):
        now = self._now()
        now[self.index] = GUARD
        return bool((now == GUARD).all())
