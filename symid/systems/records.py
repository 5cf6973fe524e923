"""An example as a Dataset that states its own equation."""

from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr

SPACE_AXES = "xyz"
EXACT_DIGITS = 15  # all that a double holds, without the rounding residue of sums such as 0.1 - 1


def record(
    fields: Mapping[str, np.ndarray],
    times: np.ndarray,
    space: Mapping[str, np.ndarray],
    equations: Iterable[str],
    *,
    periodic: bool = True,
) -> xr.Dataset:
    """Build a Dataset of fields (t, *space), with the attributes ``equation`` and ``periodic``."""
    return xr.Dataset(
        {name: (("t", *space), values) for name, values in fields.items()},
        coords={"t": times, **space},
        attrs={"equation": "; ".join(equations), "periodic": ",".join(space) if periodic else ""},
    )


def number(value: float) -> str:
    """Write a coefficient as ansatz text."""
    return f"{value:.{EXACT_DIGITS}g}"


def equation(lhs: str, terms: Mapping[str, complex]) -> str:
    """Write terms and their coefficients as ansatz text. The term "" is the constant; zeros are left out."""
    summands = []
    for term, coefficient in terms.items():
        for value, unit in ((coefficient.real, ""), (coefficient.imag, "I")):
            if value:
                size = "" if abs(value) == 1 and (unit or term) else number(abs(value))
                summands.append(("- " if value < 0 else "+ ") + "*".join(filter(None, (size, unit, term))))
    rhs = " ".join(summands or ["+ 0"]).replace("+ -", "- ")
    return f"{lhs} = {'-' if rhs[0] == '-' else ''}{rhs[2:]}"


def laplacian_terms(field: str, coefficient: complex, dimensions: int) -> dict[str, complex]:
    """Return the terms of coefficient*laplacian(field)."""
    return {f"{field}_{axis * 2}": coefficient for axis in SPACE_AXES[:dimensions]}


def biharmonic_terms(field: str, coefficient: float, dimensions: int) -> dict[str, complex]:
    """Return the terms of coefficient*laplacian(laplacian(field))."""
    axes = SPACE_AXES[:dimensions]
    return {
        f"{field}_{a * 2}{b * 2}": coefficient * (1 if a == b else 2) for a in axes for b in axes if a <= b
    }
