"""What the terms of an ansatz ask of the plan."""

from collections.abc import Iterable
from dataclasses import dataclass

from symid.ansatz.terms import Problem
from symid.assembly.lowering import Piece, lower, lower_lhs


@dataclass(frozen=True)
class Demand:
    """Something is convolved along the axes `kernels`, and an unknown curve depends on those in `varying`.

    `stretch` scales the windows that the spectrum asks for. `stencils` lowers the accuracy of some axes.
    """

    pieces: tuple[Piece, ...]
    kernels: frozenset[int] = frozenset()
    varying: frozenset[int] = frozenset()
    windows: bool = True
    accuracy: int | None = None
    stretch: float = 1.0
    stencils: tuple[tuple[int, int], ...] = ()


def demand_of(
    problems: Iterable[Problem], axes: tuple[str, ...], windows: bool, accuracy: int | None
) -> Demand:
    pieces: list[Piece] = []
    kernels, varying = set(), set()
    for problem in problems:
        pieces += [*lower(problem.known), *(piece for lhs in problem.lhs for piece in lower_lhs(lhs))]
        for term in problem.terms:
            pieces += lower(term.parts)
            kernels |= {axes.index(lag.name) for part in term.parts if part.kernel for lag in part.arguments}
            arguments = [argument for part in term.parts if not part.kernel for argument in part.arguments]
            varying |= {axes.index(s.name) for a in arguments for s in a.free_symbols if s.name in axes}
        # A map's states may change completely from one step or site to the next: windows would erase them.
        windows = windows and all(any(lhs.orders) for lhs in problem.lhs)
    return Demand(tuple(pieces), frozenset(kernels), frozenset(varying), windows, accuracy)
