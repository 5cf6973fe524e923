"""Seeded generators of example data.

Each returns an `xarray.Dataset` with time as its first dimension. ``attrs["equation"]`` holds the true
equation as ansatz text, and ``attrs["periodic"]`` the periodic axes between commas. Keywords set the
coefficients, the `length` and `points` of each space axis, the `duration` and `frames` of the record, and
the `seed` of the initial state. The defaults are well resolved; sharper coefficients need more points.
"""

from symid.systems.conservative import benjamin_bona_mahony, keller_segel, thin_film
from symid.systems.coupled import (
    fitzhugh_nagumo,
    ginzburg_landau,
    gray_scott,
    lambda_omega,
    nonlinear_schroedinger,
)
from symid.systems.curved import heat_on_sphere, radial_colony
from symid.systems.custom_curves import nonlinear_diffusion, reaction_diffusion, slope_driven_growth
from symid.systems.finite_difference import baer_eiswirth, inhibitor_production, paper_swift_hohenberg
from symid.systems.flows import navier_stokes, shallow_water, toner_tu
from symid.systems.fluctuating import fluctuating_gray_scott, fluctuating_phases, interface, tracks
from symid.systems.inhomogeneous import oscillating_source, steady_source, varying_rate, varying_speed
from symid.systems.noise import add_noise
from symid.systems.nonlocal_laws import (
    coupled_map_lattice,
    delayed_diffusion,
    mackey_glass,
    nonlocal_coupling,
)
from symid.systems.patterns import allen_cahn, cahn_hilliard, fisher, swift_hohenberg
from symid.systems.transport import (
    advection_diffusion,
    burgers,
    damped_wave,
    flame_front,
    heat,
    kdv,
    kuramoto_sivashinsky,
)

__all__ = [
    "add_noise",
    "advection_diffusion",
    "allen_cahn",
    "baer_eiswirth",
    "benjamin_bona_mahony",
    "burgers",
    "cahn_hilliard",
    "coupled_map_lattice",
    "damped_wave",
    "delayed_diffusion",
    "fisher",
    "fitzhugh_nagumo",
    "flame_front",
    "fluctuating_gray_scott",
    "fluctuating_phases",
    "ginzburg_landau",
    "gray_scott",
    "heat",
    "heat_on_sphere",
    "inhibitor_production",
    "interface",
    "kdv",
    "keller_segel",
    "kuramoto_sivashinsky",
    "lambda_omega",
    "mackey_glass",
    "navier_stokes",
    "nonlinear_diffusion",
    "nonlinear_schroedinger",
    "nonlocal_coupling",
    "oscillating_source",
    "paper_swift_hohenberg",
    "radial_colony",
    "reaction_diffusion",
    "shallow_water",
    "slope_driven_growth",
    "steady_source",
    "swift_hohenberg",
    "thin_film",
    "toner_tu",
    "tracks",
    "varying_rate",
    "varying_speed",
]
