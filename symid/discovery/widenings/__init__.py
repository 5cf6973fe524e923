"""The wider libraries that the search tries, in order, where the law so far falls short."""

from symid.discovery.widenings.coefficients import Couplings, VaryingCoefficients
from symid.discovery.widenings.fluxes import Fluxes
from symid.discovery.widenings.instruments import AllInstruments
from symid.discovery.widenings.sources import FreeSource
from symid.discovery.widenings.time import SecondOrder
from symid.discovery.widenings.widening import Widening

__all__ = ["WIDENINGS", "Widening"]

# The dearer terms come first for a law that accounts for most of the change, as they mostly complete it. One
# that does not more often lacks a source or inertia.
WIDENINGS: tuple[Widening, ...] = (
    AllInstruments(),
    Fluxes(needs_law=True),
    FreeSource(in_space=False, in_time=True),
    Couplings(needs_law=True),
    SecondOrder(),
    FreeSource(in_space=True, in_time=False),
    Couplings(),
    VaryingCoefficients(in_time=False),
    VaryingCoefficients(in_time=True),
    FreeSource(in_space=True, in_time=True),
    Fluxes(),
)
