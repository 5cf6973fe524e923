"""Radau IIA collocation on [0, 1] (Hairer and Wanner, Solving Ordinary Differential Equations II, IV.5)."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial


class RadauRule(NamedTuple):
    """The rule of s stages, which has order 2s - 1.

    Attributes:
        nodes: (s + 1,), zero and then the stages, of which the last is one.
        cardinal: (s + 1, s + 1), in column j the coefficients of the Lagrange polynomial of node j.
        differentiation: (s + 1, s + 1), in row i the slope of each of those polynomials at node i.
        tableau: (s, s), Butcher's matrix. Its last row has the weights of the quadrature on the stages.
    """

    nodes: np.ndarray
    cardinal: np.ndarray
    differentiation: np.ndarray
    tableau: np.ndarray

    def interpolation(self, shares: np.ndarray) -> np.ndarray:
        """The weights (..., s + 1) of the nodes in the polynomial through them, at these shares of a step."""
        return shares[..., None] ** np.arange(len(self.nodes)) @ self.cardinal


@cache
def radau_rule(stages: int) -> RadauRule:
    """The stages are the roots of P_s - P_(s-1), for Legendre polynomials P that are shifted to [0, 1]."""
    roots = (1 + legendre.legroots([0] * (stages - 1) + [-1, 1])) / 2
    nodes = np.array([0, *roots[:-1], 1])
    cardinal = np.linalg.inv(polynomial.polyvander(nodes, stages))
    differentiation = polynomial.polyval(nodes, polynomial.polyder(cardinal)).T
    return RadauRule(nodes, cardinal, differentiation, np.linalg.inv(differentiation[1:, 1:]))
