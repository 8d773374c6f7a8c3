"""What a product may come to, from the manual's formula in float64.

Integers must be exact. A float must be the result of rounding once, to its own type, a number
within (k + 8) u S of the true one, where u is the unit roundoff of the compute type and S is the
same expression with every term made positive. That is the classical bound for a sum in any order.
"""

import numpy as np
from case import GELU, RELU
from formats import rounded, unit_roundoff

STEEPEST_GELU = 1.13


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def terms(a, b, c, alpha, beta, bias, scale_a, scale_b, scale_c):
    # A zero factor means that its matrices are not read.
    product = np.where(alpha == 0, 0, alpha * scale_a * scale_b * (a @ b))
    return product + np.where(beta == 0, 0, beta * scale_c * c) + bias


def relative_error(case):
    if case.sum_type == "i32":
        return 0 if case.scale_type == "i32" else 4 * unit_roundoff("f32")
    # Where the compute type is float64, the reference errs as much as the answer.
    error = (case.k + 8) * unit_roundoff(case.sum_type) * (2 if case.sum_type == "f64" else 1)
    return error + (3 * unit_roundoff(case.narrowed_to) if case.narrowed_to else 0)


def limits(case, scale_d, **values):
    """The least and the greatest right value of each element of D, and D before its scale."""
    exact = terms(**values)
    error = relative_error(case) * terms(**{name: np.abs(one) for name, one in values.items()})
    if case.sum_type == "f16":
        error += case.k * 2.0**-24  # sums may be subnormal
    if case.sweep:
        error = 0
    if case.epilogue & RELU:
        exact = np.maximum(exact, 0)
    if case.epilogue & GELU:
        exact, error = gelu(exact), error * STEEPEST_GELU
    result = case.matrix_types[3]
    error = error * np.abs(scale_d)
    return rounded(exact * scale_d - error, result), rounded(exact * scale_d + error, result), exact
