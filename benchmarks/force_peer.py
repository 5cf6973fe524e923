"""Laws with a random force beside Stochastic Force Inference (SFI), on the same records."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np
import xarray as xr
from measuring import Settings, Unavailable, timed

import symid
from symid import systems
from symid.systems.scoring import score

# The true coefficients under the labels of the peer's basis, and the record.
RECORDS = {
    "Edwards-Wilkinson": ({"lap u": 1}, systems.interface),
    "Allen-Cahn": ({"u": 1, "u^3": -1, "lap u": 1}, systems.fluctuating_phases),
    "Cahn-Hilliard": (
        {"lap u": -1, "lap u^3": 1, "lap lap u": -1},
        lambda: systems.fluctuating_phases(is_conserved=True, interval=0.05),
    ),
}


def _peer(data: xr.Dataset, sfi: Any) -> dict[str, float]:
    """With its own defaults, and ten candidates among which the true terms are."""
    from SFI.bases.spde import square_grid_extras
    from SFI.statefunc.layout import GridLayout, ScalarSector

    layout = GridLayout(u=ScalarSector([0]), dim=1, ndim=1, bc="pbc")
    u, slope = layout.u, layout.grad(layout.u)
    terms = {"1": layout.const(1), "u": u, "u^2": u * u, "u^3": u * u * u, "slope^2": slope.dot(slope)}
    terms |= {f"lap {name}": layout.lap(terms[name]) for name in ("u", "u^2", "u^3")}
    terms |= {"lap lap u": layout.lap(layout.lap(u)), "u lap u": u * layout.lap(u)}
    first, *others = terms.values()
    for term in others:
        first &= term
    grid = square_grid_extras((data.sizes["x"],), float(data.x[1] - data.x[0]))
    record = sfi.TrajectoryCollection.from_arrays(
        X=data.u.values[..., None], dt=float(data.t[1]), extras_global=grid
    )
    inference = sfi.OverdampedLangevinInference(record)
    inference.compute_diffusion_constant()
    inference.infer_force_linear(layout.embed(rank=1, u=first))
    inference.sparsify_force()
    kept = np.array(list(terms))[np.asarray(inference.force_support, int)]
    return dict(zip(kept.tolist(), np.asarray(inference.force_coefficients).tolist(), strict=True))


def beside_sfi(settings: Settings) -> Iterator[str]:
    """discover with no options against SFI. Targets: more accurate, and 10 times faster."""
    try:
        import SFI
    except ImportError:
        raise Unavailable('SFI is missing: pip install ".[benchmark]"') from None
    ratios = []
    for name, (truth, make) in RECORDS.items():
        for level in (0, 0.1):
            data = systems.add_noise(make(), level)
            (ours, model), (theirs, terms) = timed(symid.discover, data), timed(_peer, data, SFI)
            fitted, error = (
                score(model.to_dict(), data.equation),
                max(abs(terms.get(n, 0) / c - 1) for n, c in truth.items()),
            )
            ratios.append(theirs / ours)
            yield (
                f"{name} at {level:.0%} noise: symid {ours:.1f} s, {'right' if fitted.right else 'WRONG'} "
                "terms, "
                f"error {fitted.error:.1%}; SFI {theirs:.1f} s, {len(terms)} terms for {len(truth)}, error "
                f"{error:.1%}"
            )
    yield f"times faster (geometric mean): {geometric_mean(ratios):.1f}"
