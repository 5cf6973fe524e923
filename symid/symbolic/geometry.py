"""The geometry of the space axes, as the scale factors of orthogonal coordinates."""

from math import pi
from typing import Literal, NamedTuple, get_args

import sympy

from symid.errors import InputError

# A "radial" geometry is one of the first three, and which of them is yet to be found.
Kind = Literal["cartesian", "polar", "spherical", "sphere", "radial"]
KINDS: tuple[Kind, ...] = get_args(Kind)[:-1]

_RADII = ("r", "R", "radius")
_LATITUDES, _LONGITUDES = ("lat", "lats", "latitude"), ("lon", "lons", "long", "longitude")
_AZIMUTHS = ("theta", "phi", "angle", "azimuth")


def radius_in(space: tuple[str, ...]) -> str | None:
    return next((axis for axis in space if axis in _RADII), None)


def _named(space: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    return next((axis for axis in space if axis.lower() in names), None)


def latitude_in(space: tuple[str, ...]) -> str | None:
    return _named(space, _LATITUDES)


def azimuth_in(space: tuple[str, ...]) -> str | None:
    """Return the axis that is a longitude or a polar angle, if any."""
    return _named(space, (*_LONGITUDES, *_AZIMUTHS))


class Geometry(NamedTuple):
    """A coordinate system. Angles are in degrees unless they are in `radians`. A sphere has radius 1."""

    kind: Kind = "cartesian"
    radians: bool = False

    @property
    def is_curved(self) -> bool:
        return self.kind in KINDS[1:]

    def curved_axis(self, space: tuple[str, ...]) -> str | None:
        """Return the radius or the latitude. A lone axis is the radius whatever its name."""
        if self.kind == "sphere":
            return latitude_in(space)
        return (space[0] if len(space) == 1 else radius_in(space)) if self.kind != "cartesian" else None

    def check(self, space: tuple[str, ...]) -> None:
        """Refuse space axes that this geometry cannot have."""
        others, axes = set(space) - {self.curved_axis(space)}, ", ".join(space) or "none"
        if self.kind == "sphere" and (others - {azimuth_in(space)} or others == set(space)):
            raise InputError(
                f"A sphere needs the axes lat and lon, or lat alone, but the data has {axes}. "
                "Rename them with --dims (dims=)."
            )
        if self.is_curved and others == set(space):
            raise InputError(
                f"A {self.kind} geometry needs an axis r, but the data has {axes}. Rename the radius with "
                "--dims (dims=)."
            )
        if self.kind == "spherical" and others:
            raise InputError(f"A spherical geometry takes the radius alone, but the data has {axes}.")

    def metric(self, space: tuple[str, ...]) -> tuple[list[sympy.Expr], list[sympy.Expr]]:
        """Return for each axis a its scale factor h_a, and d ln J / da for the volume element J.

        No h_a depends on its own axis.
        """
        if self.kind == "radial":
            raise InputError(
                f"the axis {self.curved_axis(space)} may be a radius, and that changes this operator; give "
                'geometry="polar" for a disc or cylinder, "spherical" for a ball, or "cartesian" (--geometry)'
            )
        scales, growths = dict.fromkeys(space, sympy.S.One), dict.fromkeys(space, sympy.S.Zero)
        if name := self.curved_axis(space):
            along, unit = sympy.Symbol(name), sympy.S.One if self.radians else sympy.Float(pi / 180)
            if self.kind == "sphere":
                scales[name], growths[name] = unit, -unit * sympy.tan(unit * along)
                arm = sympy.cos(unit * along)
            else:
                growths[name], arm = (1 + (self.kind == "spherical")) / along, along
            if azimuth := azimuth_in(tuple(axis for axis in space if axis != name)):
                scales[azimuth] = unit * arm
        return list(scales.values()), list(growths.values())
