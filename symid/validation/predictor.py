"""The predictor: the one forward model, from a law through the instrument to the samples of a run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import sympy

from symid.errors import InputError
from symid.evidence.problem import SourceName
from symid.observation.observations import Observations, names_in
from symid.simulation.forcing import Forcing
from symid.symbolic.scope import Scope
from symid.validation.result import Validation

Draw = Callable[[np.random.Generator], Sequence[sympy.Eq] | None]


class ScaledLaw(NamedTuple):
    """Equations whose only unknowns are `factors`. They are 1 in the law, within this `covariance`.

    Attributes:
        sums: For each measured variable, the weight of each field in it.
        has_probe_errors: Whether the law's own fit found errors of the probes.
    """

    equations: Sequence[sympy.Eq]
    scope: Scope
    factors: Sequence[str]
    covariance: np.ndarray
    sums: Mapping[str, Mapping[str, float]]
    has_probe_errors: bool


@dataclass(frozen=True)
class NumericLaw:
    """Equations with numbers for all their constants, and their constraints.

    Attributes:
        source: The source of evidence that gave it.
        forces: By field, its random force.
        scaled: Gives the law with a free factor on each term. It is None for one that needs a grid.
        sums: For each measured variable, the weight of each field in it, if any field is hidden.
    """

    equations: Sequence[sympy.Eq]
    source: SourceName = "weak"
    forces: Mapping[str, Forcing] = field(default_factory=dict)
    scaled: Callable[[], ScaledLaw] | None = None
    sums: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def has_fields_beyond(self, observations: Observations) -> bool:
        """Whether some field of the law was not measured."""
        return bool(self.scaled and set(self.scaled().scope.fields) - set(observations.scope.fields))


@dataclass(frozen=True)
class Options:
    """The options of `validate`, which has their meanings."""

    noise: Mapping[str, float] | None = None
    large_scale_noise: Mapping[str, float] | None = None
    draw: Draw | None = None
    periodic: Iterable[str] = ()
    wraps: Iterable[str] = ()
    accuracy: Mapping[str, int | None] | None = None
    boundary: object = None
    ranges: Mapping[str, tuple[float, float]] | None = None
    span: tuple[float, float] | None = None
    effort: float = 1.0

    def check_effort(self) -> None:
        """Where the work ran out before anything was tested, refuse a reduced effort: it may be the cause."""
        if self.effort < 1:
            raise InputError(f"An effort of {self.effort:g} is too little to test this law. Raise it.")


def check_options(given: Mapping[str, Any], scope: Scope) -> None:
    """Refuse what is no option, and names and numbers that cannot hold for data with this scope."""
    known = [option.name for option in fields(Options)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"validate has no option {unknown[0]}=. It has {', '.join(known)} and instrument.")
    options = Options(**given)
    for levels in (options.noise, options.large_scale_noise):
        is_valid = isinstance(levels, Mapping) and all(
            isinstance(v, Real) and 0 <= float(v) < np.inf for v in levels.values()
        )
        if levels is not None and not is_valid:
            raise InputError(
                'Give the noise as a standard deviation for each field, as in noise={"u": 0.01}.'
            )
    if not isinstance(options.accuracy, Mapping | None):
        raise InputError('Give the accuracy for each axis, as in accuracy={"x": 2}.')
    named = {"noise": scope.fields, "large_scale_noise": scope.fields, "ranges": scope.fields}
    for option, names in (named | dict.fromkeys(("periodic", "wraps", "accuracy"), scope.space)).items():
        if unknown := [name for name in names_in(given.get(option) or ()) if name not in names]:
            raise InputError(
                f"{option}= names {unknown[0]!r}, but the data has {', '.join(names) or 'no space axis'}."
            )
    if not (isinstance(options.effort, Real) and options.effort > 0):
        raise InputError("The effort must be a positive number.")
    try:
        low, high = (0, 0) if options.span is None else map(float, options.span)
    except (TypeError, ValueError):
        raise InputError("The span must be two times, as in span=(5, 10).") from None


class Predictor(ABC):
    """One way to predict the samples of one run. Making one raises an `InputError` if it cannot.

    Attributes:
        title: What a sentence calls it.
        unused: The options that can have no effect on it.
        reserve: A way that may decide where this one cannot.
        defers_to_reserve: Whether the reserve's result stands even if that is inconclusive too.
    """

    title: ClassVar[str]
    unused: ClassVar[tuple[str, ...]] = ()
    reserve: ClassVar[type["Predictor"] | None] = None
    defers_to_reserve: ClassVar[bool] = False

    def __init__(self, law: NumericLaw, observations: Observations, options: Options) -> None:
        self.law, self.observations, self.options, self.run = law, observations, options, observations.runs[0]

    @staticmethod
    @abstractmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        """Whether the law and the sampling call for it. Nothing has been predicted yet."""

    @abstractmethod
    def validate(self) -> Validation:
        """Predict the samples, and check the prediction against them."""

    def forecast(self) -> Validation:
        """Predict the samples for their errors alone. Checks that would take further work are left out."""
        return self.validate()

    def error(self) -> float:
        """The error of the prediction over the samples' spread, or NaN."""
        return self.forecast().normalised_error
