"""The wider libraries that the search tries, in order, where the law so far falls short."""

from symid.discovery.widenings.coefficients import Couplings, VaryingCoefficients
from symid.discovery.widenings.fluxes import Fluxes, FluxesOfAnyLaw
from symid.discovery.widenings.instruments import AllInstruments
from symid.discovery.widenings.sources import FreeSource
from symid.discovery.widenings.time import SecondOrder
from symid.discovery.widenings.widening import Widening

__all__ = ["WIDENINGS", "Widening"]

# Wider fluxes are tried in a moment, and spare the search for sources and inertia where they succeed.
WIDENINGS: tuple[Widening, ...] = (
    AllInstruments(),
    Fluxes(),
    FreeSource(in_space=False, in_time=True),
    SecondOrder(),
    FreeSource(in_space=True, in_time=False),
    Couplings(),
    VaryingCoefficients(),
    FreeSource(in_space=True, in_time=True),
    FluxesOfAnyLaw(),
)
