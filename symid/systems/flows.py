"""Vector fields in a periodic box. Their equations are stated in components."""

from functools import partial

import numpy as np
import xarray as xr

from symid.systems.integrators import etdrk4
from symid.systems.records import SPACE_AXES, biharmonic_terms, equation, laplacian_terms
from symid.systems.scene import Scene, example

COMPONENTS = "uvw"
# Products of waves up to this share of the shortest one do not alias.
UNALIASED = 2 / 3


def _advection(field: str, strength: float, dimensions: int) -> dict[str, complex]:
    return {f"{COMPONENTS[a]}*{field}_{SPACE_AXES[a]}": -strength for a in range(dimensions)}


@example(partial(Scene, length=2 * np.pi), dimensions=2, points=None, duration=4.0, frames=61)
def navier_stokes(
    box: Scene,
    *,
    viscosity: float = 0.02,
    drag: float = 0.1,
    hyperviscosity: float = 0.0,
    speed: float = 0.6,
    modes: int = 5,
) -> xr.Dataset:
    """Decaying turbulence in a box of side 2 pi, with no pressure in the record.

    V_t = -dot(V, grad(V)) - grad(p) + viscosity*laplacian(V) - drag*V
    - hyperviscosity*laplacian(laplacian(V)).
    A negative viscosity with a hyperviscosity gives active turbulence.
    """
    names, axes, waves = COMPONENTS[: box.dimensions], SPACE_AXES[: box.dimensions], box.wave_vectors
    kept = box.k2 < (UNALIASED * box.shape[0] / 2) ** 2

    def project(spectra: np.ndarray) -> np.ndarray:
        return kept * (spectra - waves * (waves * spectra).sum(axis=0) / np.where(box.k2 > 0, box.k2, 1))

    def advection(spectra: np.ndarray, time: float) -> np.ndarray:
        velocity = box.values(spectra)
        return project(-1j * (waves * box.spectrum(velocity[:, None] * velocity)).sum(axis=1))

    def momentum_law(name: str, axis: str) -> str:
        terms = _advection(name, 1, box.dimensions) | {f"p_{axis}": -1, name: -drag}
        terms |= box.laplacian_terms(name, viscosity)
        return equation(f"{name}_t", terms | biharmonic_terms(name, -hyperviscosity, box.dimensions))

    start = box.values(project(box.spectrum(np.stack([box.random_waves(box.random, modes) for _ in names]))))
    return box.run(
        [*map(momentum_law, names, axes), " + ".join(map("{}_{}".format, names, axes)) + " = 0"],
        dict(zip(names, speed * start / start.std(), strict=True)),
        box.schedule(step=0.3 * box.length / box.shape[0] / speed / box.dimensions**0.5),
        etdrk4(-viscosity * box.k2 - hyperviscosity * box.k2**2 - drag, advection),
    )


@example(partial(Scene, length=2 * np.pi, dimensions=2), points=64, duration=4.0, frames=81)
def shallow_water(
    box: Scene, *, gravity: float = 1.0, viscosity: float = 0.03, rotation: float = 0.0
) -> xr.Dataset:
    """The shallow-water equations for a layer of depth h.

    h_t = -div(h*V), V_t = -dot(V, grad(V)) - gravity*grad(h) + viscosity*laplacian(V) - cross(rotation, V).
    """

    def rest(state: np.ndarray, time: float) -> np.ndarray:
        depth, velocity = state[0], state[1:]
        advection = (velocity[:, None] * box.gradient(velocity)).sum(axis=0)
        turned = rotation * np.stack([velocity[1], -velocity[0]])
        loss = np.trace(box.gradient(depth * velocity))
        return np.stack([-loss, *(turned - advection - gravity * box.gradient(depth))])

    laws = [equation("h_t", dict.fromkeys(["h*u_x", "h*v_y", "u*h_x", "v*h_y"], -1))] + [
        equation(
            f"{name}_t",
            {**_advection(name, 1, 2), f"h_{axis}": -gravity, other: sign * rotation}
            | laplacian_terms(name, viscosity, 2),
        )
        for name, axis, other, sign in (("u", "x", "v", 1), ("v", "y", "u", -1))
    ]
    start = {name: (name == "h") + 0.15 * box.random_waves(box.random, 3) for name in "huv"}
    linear = -np.multiply.outer([0, viscosity, viscosity], box.k2)
    return box.solve(laws, start, box.schedule(step=0.025), linear, rest)


@example(partial(Scene, length=3 * np.pi, dimensions=2), points=64, duration=4.0, frames=81)
def toner_tu(
    box: Scene, *, advection: float = 0.8, stiffness: float = 0.5, diffusivity: float = 0.1
) -> xr.Dataset:
    """The Toner-Tu equations for a flock of density n.

    n_t = -div(n*V) + diffusivity*laplacian(n), and
    V_t = V - dot(V, V)*V - advection*dot(V, grad(V)) - stiffness*grad(n) + diffusivity*laplacian(V).
    """

    def rest(state: np.ndarray, time: float) -> np.ndarray:
        density, velocity = state[0], state[1:]
        convection = (velocity[:, None] * box.gradient(velocity)).sum(axis=0)
        order = velocity * (1 - (velocity**2).sum(axis=0))
        loss = np.trace(box.gradient(density * velocity))
        return np.stack([-loss, *(order - advection * convection - stiffness * box.gradient(density))])

    fluxes = dict.fromkeys(["n*u_x", "n*v_y", "u*n_x", "v*n_y"], -1 + 0j)
    laws = [equation("n_t", fluxes | laplacian_terms("n", diffusivity, 2))] + [
        equation(
            f"{name}_t",
            {name: 1, f"{name}**3": -1, f"{name}*{other}**2": -1, f"n_{axis}": -stiffness}
            | _advection(name, advection, 2)
            | laplacian_terms(name, diffusivity, 2),
        )
        for name, axis, other in (("u", "x", "v"), ("v", "y", "u"))
    ]
    start = {name: (name == "n") + 0.25 * box.random_waves(box.random, 3) for name in "nuv"}
    return box.solve(laws, start, box.schedule(step=0.025), -diffusivity * box.k2, rest)
