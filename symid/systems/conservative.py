"""Conservation laws whose flux has a mobility, follows another field, or holds the rate itself."""

import numpy as np
import xarray as xr

from symid.systems.records import equation
from symid.systems.scene import Scene, example


@example(length=40.0, points=128, duration=6.0, frames=121)
def thin_film(box: Scene) -> xr.Dataset:
    """h_t = -diff(h**3*h_xxx, x): ripples on a viscous film level out under surface tension."""
    start = box.random_between(box.random, 5, (0.4, 1.5))
    # The stiff part is that of the thickest film, so that what is left over never outweighs it.
    mobility = start.max() ** 3
    return box.solve(
        [equation("h_t", {"h**3*h_xxxx": -1, "h**2*h_x*h_xxx": -3})],
        {"h": start},
        box.schedule(step=0.002, spin_up=0.2),
        -mobility * box.k2**2,
        lambda h, t: box.dx((mobility - h**3) * box.apply(-1j * box.k**3, h)),
    )


@example(length=24.0, points=128, duration=3.0, frames=121)
def keller_segel(
    box: Scene, *, sensitivity: float = 2.5, diffusivity: float = 2.0, decay: float = 0.7
) -> xr.Dataset:
    """Chemotaxis: n_t = n_xx - sensitivity*diff(n*c_x, x), c_t = diffusivity*c_xx + n - decay*c."""

    def rest(state: np.ndarray, time: float) -> np.ndarray:
        cells, signal = state
        return np.stack([-sensitivity * box.dx(cells * box.dx(signal)), cells - decay * signal])

    return box.solve(
        [
            equation("n_t", {"n_xx": 1, "n*c_xx": -sensitivity, "c_x*n_x": -sensitivity}),
            equation("c_t", {"c_xx": diffusivity, "n": 1, "c": -decay}),
        ],
        {name: box.random_between(box.random, 4, (0.4, 1.6)) for name in "nc"},
        box.schedule(step=0.005),
        -np.multiply.outer([1, diffusivity], box.k2),
        rest,
    )


@example(length=60.0, points=256, duration=20.0, frames=161)
def benjamin_bona_mahony(box: Scene) -> xr.Dataset:
    """u_t = -u_x - u*u_x + u_xxt, for long waves in a channel."""
    transport = -1j * box.k / (1 + box.k2)
    return box.solve(
        [equation("u_t", {"u_x": -1, "u*u_x": -1, "u_txx": 1})],
        {"u": 0.6 * box.random_waves(box.random, 8)},
        box.schedule(step=0.025),
        transport,
        lambda u, t: box.apply(transport, u * u / 2),
    )
