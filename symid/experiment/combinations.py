"""The combinations of constants that a record settles, where it does not settle each of them."""

from collections.abc import Mapping
from itertools import combinations, product
from math import gcd

import numpy as np
import sympy

from symid.inference.choices import DEVIATIONS_FOR_95, FEW_PARAMETERS, MANY_PARAMETERS
from symid.prediction.choices import LOOSE_CONSTANT

# Each constant of a product has one of these powers.
POWERS = (1, -1, 2, -2)
# A combination counts if it is known this many times better than any of its constants.
SHARPER = 4.0


def settled_combinations(
    values: Mapping[str, float], covariance: np.ndarray, divisors: frozenset[str] = frozenset()
) -> list[sympy.Expr]:
    """The simplest independent products and sums of loose constants that are known well.

    A product of powers is linear in the logarithms, so it is known if its exponents are orthogonal to the
    loose directions of their covariance. The `divisors` go below the line where there is a choice. See
    D. J. Cole, Parameter Redundancy and Identifiability (2020), chapter 3.
    """
    names, count = list(values)[:MANY_PARAMETERS], min(len(values), MANY_PARAMETERS)
    numbers, symbols = np.array([values[name] for name in names]), sympy.symbols(names)
    relative = covariance[:count, :count] / np.outer(numbers, numbers)
    candidates: list[tuple[float, np.ndarray, int]] = []
    for size in range(2, FEW_PARAMETERS + 1):
        for places, powers in product(combinations(range(count), size), product(POWERS, repeat=size)):
            if powers[0] > 0 and gcd(*powers) == 1:
                gradient = np.zeros(count)
                gradient[list(places)] = powers
                candidates.append((sum(map(abs, powers)), gradient, 0))
    for (first, second), sign in product(combinations(range(count), 2), (1, -1)):
        gradient = np.zeros(count)
        gradient[[first, second]] = numbers[first], sign * numbers[second]
        candidates.append((2.5, gradient / (gradient.sum() or 1.0), sign))
    chosen, gradients = [], list[np.ndarray]()
    for _, gradient, sign in sorted(candidates, key=lambda candidate: candidate[0]):
        deviation, used = np.sqrt(abs(gradient @ relative @ gradient)), np.flatnonzero(gradient)
        is_sharp = SHARPER * deviation < np.sqrt(np.diag(relative)[used].min())
        if not is_sharp or DEVIATIONS_FOR_95 * deviation > LOOSE_CONSTANT:
            continue
        if np.linalg.matrix_rank([*gradients, gradient], 1e-2) > len(gradients):
            gradients.append(gradient)
            turn = -1 if sum(gradient[place] for place in used if names[place] in divisors) > 0 else 1
            monomial = sympy.Mul(*(symbols[place] ** int(turn * gradient[place]) for place in used))
            chosen.append(symbols[used[0]] + sign * symbols[used[1]] if sign else monomial)
    return chosen
