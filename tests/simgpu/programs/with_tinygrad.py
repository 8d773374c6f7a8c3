"""Runs a matrix product under TinyJit, which replays it as a graph."""

import numpy as np
from tinygrad import Tensor, TinyJit


@TinyJit
def step(x, weights):
    return ((x @ weights).relu().realize() @ weights).realize()


if __name__ == "__main__":
    chance = np.random.default_rng(1)
    for _ in range(4):
        x, weights = chance.standard_normal((2, 16, 16), dtype=np.float32)
        result = step(Tensor(x).realize(), Tensor(weights).realize()).numpy()
        np.testing.assert_allclose(result, np.maximum(x @ weights, 0) @ weights, atol=1e-4)
