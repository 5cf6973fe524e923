"""What a comparison of four hypotheses costs, beside one fit."""

from collections.abc import Iterator
from statistics import median

import xarray as xr
from measuring import Settings, timed
from named_constants import HYPOTHESES, colony

import symid
from symid import systems

GROWTH = HYPOTHESES | {"unlimited": "u_t = D*u_xx + r*u", "Allee": "u_t = D*u_xx + r*u*(1 - u/K)*(u - a)"}
WAVES = {
    "Burgers": "u_t = D*u_xx - a*u*u_x",
    "KdV": "u_t = b*u_xxx - a*u*u_x",
    "linear": "u_t = D*u_xx - v*u_x",
    "both": "u_t = D*u_xx + b*u_xxx - a*u*u_x",
}
PATTERNS = {
    "Allen-Cahn": "u_t = D*laplacian(u) + r*u - g*u**3",
    "Fisher": "u_t = D*laplacian(u) + r*u*(1 - u/K)",
    "linear": "u_t = D*laplacian(u) + r*u",
    "local": "u_t = r*u - g*u**3",
}


def _cases() -> Iterator[tuple[str, xr.Dataset, dict[str, str]]]:
    """The first hypothesis of each is the true one."""
    yield "Fisher, 61 frames", colony("Fisher"), GROWTH
    yield "Burgers", systems.burgers(), WAVES
    yield "Allen-Cahn in a plane", systems.allen_cahn(dimensions=2), PATTERNS
    yield "Fisher, 5 frames", colony("Fisher", 5, 12), GROWTH


def four_hypotheses(settings: Settings) -> Iterator[str]:
    """compare against discover with the true ansatz, at 5% noise. Target: at most 2.5 times as long."""
    for name, clean, hypotheses in _cases():
        data, truth = systems.add_noise(clean, 0.05), next(iter(hypotheses.values()))
        pairs = [
            (timed(symid.discover, data, truth)[0], timed(symid.compare, data, hypotheses)[0])
            for _ in range(1 + settings.repeats)
        ]
        one, four = map(median, zip(*pairs[1:], strict=True))
        yield f"{name}: {four:.2f} s against {one:.2f} s: {four / one:.2f} times as long"
