"""Integrate sympy equations on the grid of some data. This stage knows nothing of fitting."""

from symid.simulation.boundaries import Wall
from symid.simulation.running import simulate

__all__ = ["Wall", "simulate"]
