"""exp and log as short series, for the narrow ranges that softmin needs.

A call to the C library stops a loop from using SIMD; additions and multiplications do not. Each
series has the terms that its dtype needs to be right to the last digit or two.
"""

import math

import numpy as np
from numba.extending import overload

from gradschool.kernels.cpu_launch import OPTIONS


def exp2(x: float) -> float:
    """`2 ** x` for x <= 0. When compiled, a result below the smallest normal number is 0."""
    return 2**x


def log2(x: float) -> float:
    """`log2(x)` for 1 <= x <= 3."""
    return math.log2(x)


@overload(exp2, jit_options=OPTIONS)
def _exp2(x):  # type: ignore[no-untyped-def]
    real, integer, terms = (
        (np.float32, np.int32, 7) if x.bitwidth == 32 else (np.float64, np.int64, 13)
    )
    taylor = tuple(real(math.log(2) ** k / math.factorial(k)) for k in reversed(range(terms)))
    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    # Adding this rounds x to a whole number, and leaves that plus the bias in the lowest bits.
    rounder, lowest = real(1.5 * 2**digits + bias), real(-bias)

    def compiled(x):  # type: ignore[no-untyped-def]
        x = lowest if x < lowest else x
        rounded = x + rounder
        fraction = x - (rounded - rounder)
        # Moved into the exponent field, those bits spell 2 ** whole, or 0 for the lowest x.
        power = integer(real(rounded).view(integer) << digits).view(real)
        series = taylor[0]
        for coefficient in taylor[1:]:
            series = series * fraction + coefficient
        return power * series

    return compiled


@overload(log2, jit_options=OPTIONS)
def _log2(x):  # type: ignore[no-untyped-def]
    real, terms = (np.float32, 5) if x.bitwidth == 32 else (np.float64, 11)
    taylor = tuple(real(2 / math.log(2) / (2 * k + 1)) for k in reversed(range(terms)))

    def compiled(x):  # type: ignore[no-untyped-def]
        # log(x / nearest) = 2 * atanh(z), and |z| <= 0.2.
        nearest = real(2) if x > real(1.5) else real(1)
        z = (x - nearest) / (x + nearest)
        series = taylor[0]
        for coefficient in taylor[1:]:
            series = series * (z * z) + coefficient
        return z * series + (nearest - real(1))

    return compiled
