"""What an instrument can do to a record, and what was found or declared of it."""

from enum import StrEnum
from typing import NamedTuple


class Effect(StrEnum):
    BLUR = "blur"
    EXPOSURE = "exposure"
    ILLUMINATION = "uneven illumination"
    BLEACHING = "bleaching"
    FLICKER = "flicker"
    OFFSETS = "offsets"
    GAINS = "gains"
    POSITIONS = "positions"
    NOISE = "noise"
    COUNTING = "counting noise"
    UNEQUAL_NOISE = "unequal noise"
    FAULT = "faulty probe"


class Artefact(NamedTuple):
    """A column that an effect adds to the law.

    Its coefficient has a Gaussian prior; a `mean` was declared.
    """

    effect: Effect
    spread: float
    mean: float = 0.0

    @property
    def is_optional(self) -> bool:
        """A blur that nobody declared is always at hand, but is allowed for only where it is asked for."""
        return self.effect in (Effect.BLUR, Effect.EXPOSURE) and not self.mean
