"""A small convolutional network with attention, on tinygrad. It knows nothing of gpushim.

The weights are fixed. The same network in NumPy, on the CPU, tells what the outputs should be.
"""

import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from tinygrad import Device, Tensor

Array = NDArray[np.float32]
WIDTH = 16
SHAPES = {
    "images": (2, 3, 14, 14),
    "conv1": (8, 3, 3, 3),
    "conv2": (WIDTH, 8, 3, 3),
    "query": (WIDTH, WIDTH),
    "key": (WIDTH, WIDTH),
    "value": (WIDTH, WIDTH),
    "head": (WIDTH, 10),
}
TOLERANCE = 1e-4


def fixed_values() -> dict[str, Array]:
    random = np.random.RandomState(7)
    return {
        name: random.uniform(-0.4, 0.4, shape).astype(np.float32) for name, shape in SHAPES.items()
    }


def on_gpu(values: dict[str, Array]) -> Array:
    w = {name: Tensor(array) for name, array in values.items()}
    x = w["images"].conv2d(w["conv1"]).relu().max_pool2d((2, 2)).conv2d(w["conv2"]).relu()
    tokens = x.flatten(2).transpose(1, 2)
    query, key, value = (tokens @ w[name] for name in ("query", "key", "value"))
    attended = tokens + query.scaled_dot_product_attention(key, value)
    return np.asarray((attended.mean(axis=1) @ w["head"]).softmax().numpy())


def convolve_and_rectify(x: Array, weights: Array) -> Array:
    windows = sliding_window_view(x, (3, 3), axis=(2, 3))  # type: ignore[call-overload, unused-ignore]
    return np.asarray(np.maximum(np.einsum("nchwij,ocij->nohw", windows, weights), 0))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def on_cpu(w: dict[str, Array]) -> Array:
    x = convolve_and_rectify(w["images"], w["conv1"])
    x = convolve_and_rectify(x.reshape(2, 8, 6, 2, 6, 2).max(axis=(3, 5)), w["conv2"])
    tokens = x.reshape(2, WIDTH, -1).transpose(0, 2, 1)
    query, key, value = (tokens @ w[name] for name in ("query", "key", "value"))
    attended = tokens + softmax(query @ key.transpose(0, 2, 1) / WIDTH**0.5) @ value
    return softmax(attended.mean(axis=1) @ w["head"])


def main() -> int:
    values = fixed_values()
    outputs = on_gpu(values)
    difference = float(np.abs(outputs - on_cpu(values)).max())
    for index, row in enumerate(outputs):
        print(f"image {index}: class {row.argmax()} with probability {row.max():.4f}")
    verdict = "match" if difference < TOLERANCE else "DO NOT match"
    print(
        f"the outputs on {Device.DEFAULT} {verdict} the CPU's (largest difference {difference:.1e})"
    )
    return 0 if difference < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
