"""A random force, as a source reports it and a model keeps it."""

from typing import Literal

from msgspec import Struct

from symid.instrument.effect import Finite, Interval


class RandomForce(Struct, frozen=True):
    """The law gains `strength` times a noise of covariance δ(x - x') δ(t - t'), in Itô's sense.

    If it is `conserved`, that is the divergence of a vector of such noises, and `unconserved` is the strength
    of any plain one beside it.

    Attributes:
        correlation_length: That of a covariance exp(-r**2 / (2 * length**2)) in the place of δ(x - x'), or 0.
        additive: Whether the strength is the same at every value of the field.
        at, value, low, high: The strength against the field's value, with its 95% band.
        offset: The mean rate that slopes finer than the grid add to a law with a product of slopes.
    """

    strength: Finite
    interval: Interval
    conserved: bool
    correlation_length: Finite
    additive: bool
    at: list[Finite]
    value: list[Finite]
    low: list[Finite]
    high: list[Finite]
    offset: Finite
    unconserved: Finite
    convention: Literal["Ito"] = "Ito"
    units: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.at) == len(self.value) == len(self.low) == len(self.high):
            raise ValueError("the samples of its random force do not match")
