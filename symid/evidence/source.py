"""The protocol between the driver and a source of evidence.

A source turns a problem into candidates: supports, each fitted under its own weights or with its own field.
It proposes supports and other designs, and the driver decides among them.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.evidence.force import RandomForce
from symid.evidence.problem import Problem, SourceName
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.moments import Moments
from symid.inference.nomination import Proposal
from symid.inference.omissions import OmittedVariables
from symid.inference.posterior import Posterior
from symid.inference.prior import Prior, Support
from symid.inference.verdict import Check, Criterion
from symid.instrument.effect import EffectRecord, Sampling
from symid.symbolic.library import Library
from symid.symbolic.scope import Scope

SAMPLING = Criterion("sampling", "ambiguous", "The samples lie close enough along every axis.")
# What fails one of these checks is no law at all.
NO_LAW = frozenset({"any-term", "explained-share", "predictive"})


class OptionError(InputError):
    """An option that cannot take effect on a source."""


class Findings(NamedTuple):
    """What a source learns of the record beside its law.

    Attributes:
        noise, ranges: Of each field, the noise's standard deviation, and the ends of its true values.
        corrections: How many samples cleaning changed, by kind.
        effects: The errors of the detector that it found.
        accuracy: By space axis, that of a stencil which the data obeys.
        forces: By field, its random force.
        measured: For each measured variable, the weight of each latent field in it.
    """

    noise: dict[str, float]
    ranges: dict[str, list[float]]
    corrections: Counter[str]
    notes: Sequence[str] = ()
    effects: Sequence[EffectRecord] = ()
    accuracy: dict[str, int] = {}
    forces: Mapping[str, RandomForce] = {}
    measured: dict[str, dict[str, float]] = {}


class Evidence(ABC):
    """The observations under one design: windows and stencils, lagged instruments, or a grid and a field."""

    @property
    @abstractmethod
    def sampling(self) -> Sampling:
        """How the first run was sampled, as the effects of the instrument need it."""

    @abstractmethod
    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """A few thousand denoised values of an expression in field derivatives, always at the same points."""

    @abstractmethod
    def diagnose(self, estimate: Estimate) -> Diagnostics:
        """The statistics of an estimate's residual, given the states that the data visits."""

    @abstractmethod
    def reweighted(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        """The moments of all the data, under the own weights or field of each of these supports."""

    @abstractmethod
    def checks(self, diagnostics: Diagnostics) -> Iterator[Check]:
        """The checks that only this source can make."""

    @abstractmethod
    def findings(self, posterior: Posterior) -> Findings: ...

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables | None:
        """The columns that a source, a hidden field or uneven probes would add, if score tests are valid."""
        return None

    def reconstructions(self, estimate: Estimate) -> list[xr.Dataset]:
        """For each run, the fields that were estimated, if any were."""
        return []


class Candidate(ABC):
    """A support with the `evidence` under which it was fitted.

    A pilot is only a point to linearise about, and does not compete.
    """

    evidence: Evidence
    estimate: Estimate
    dictionary: Dictionary
    prior: Prior
    support: Support
    is_pilot: bool

    @property
    @abstractmethod
    def score(self) -> float:
        """-2 ln of its posterior probability, up to a constant that is common to one design."""

    def handicap_of(self, other: "Candidate") -> float:
        """By how much another candidate of the same design scores worse."""
        return other.score - self.score

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return self.evidence.diagnose(self.estimate)


C = TypeVar("C", bound=Candidate)


@dataclass(frozen=True)
class Redesign(Generic[C]):
    """A change of design that a source proposes, with the law refitted under it.

    Attributes:
        change: What differs, as the rest of a sentence that begins "Tried" or "Took".
        reselects: Whether the terms are to be chosen again from `start`.
        accepts: Whether the outcome is to replace the law so far.
        then: Redesigns through which the outcome goes before it is judged.
    """

    change: str
    start: C
    reselects: bool = True
    accepts: Callable[[C], bool] = lambda outcome: True
    then: Sequence["Redesigner[C]"] = ()


# It proposes another design for a law, or None.
Redesigner = Callable[[C], Redesign[C] | None]


class Source(ABC, Generic[C]):
    """One way to turn observations into moments. Making one is cheap.

    Attributes:
        name, title: By which a user asks for it, and what a sentence calls it.
        premises: The codes of checks without which its law means nothing.
        priority_checks: The codes of checks without which a more general source goes first.
        is_linear: Whether the moments of one law hold for its neighbours, which then need no fit as rivals.
        log: The decisions of the search so far, as sentences. A source adds its own.
        notes: What a reader of its law should know of how it read the data.
        reason: Why it was asked.
    """

    name: ClassVar[SourceName]
    title: ClassVar[str]
    premises: ClassVar[frozenset[str]] = frozenset()
    priority_checks: ClassVar[frozenset[str]] = frozenset()
    is_linear: ClassVar[bool] = True

    def __init__(self, problem: Problem, log: list[str]) -> None:
        self.problem, self.observations, self.log = problem, problem.observations, log
        self.notes: list[str] = []
        self.reason = ""

    @property
    def scope(self) -> Scope:
        """The names in which its laws are written."""
        return self.observations.scope

    @property
    def axis_sizes(self) -> list[int]:
        """The points along each space axis, which limit the order of a derivative."""
        return [min(run.samples[axis].size for run in self.observations.runs) for axis in self.scope.space]

    @abstractmethod
    def indication(self) -> str | None:
        """Why the data calls for this source, if it does. No law has been fitted yet."""

    @abstractmethod
    def is_remedy(self, first: SourceName, failed: Collection[str]) -> bool:
        """Whether it is worth asking, now that the source `first` has failed the checks with these codes."""

    @abstractmethod
    def require(self, libraries: Sequence[Library]) -> None:
        """Raise an `OptionError` for an option that it cannot honour, or an `InputError` past its limits."""

    @abstractmethod
    def start(self, libraries: Sequence[Library]) -> list[C]:
        """A pilot for each library, or one for all if their equations must be fitted together."""

    def warm_up(self, pilot: C) -> C:
        """Do for a pilot what is too costly until it is known that its library will be searched."""
        return pilot

    @abstractmethod
    def propose(self, best: C) -> Iterator[Proposal]:
        """Supports that the misfit favours when it is linearised about `best`, the likeliest first."""

    @abstractmethod
    def fit(self, proposals: Iterable[Proposal], near: C) -> list[C]:
        """Refit each proposal under its own weights or field. It may leave out those that cannot win."""

    @abstractmethod
    def redesigns(self) -> Sequence[Redesigner[C]]:
        """The functions that may propose another design, in order. Each is asked until it does not."""

    @abstractmethod
    def complete(self, candidates: Sequence[C]) -> list[tuple[Evidence, Estimate]]:
        """The final evidence and estimate of each candidate, from all the data."""

    @abstractmethod
    def common_misfits(self, laws: Sequence[Sequence[tuple[Evidence, Posterior]]]) -> np.ndarray:
        """-2 ln of the likelihood of each hypothesis, under the design of the one that fits best."""

    def is_worth_trying(self, library: Library, incumbent: Diagnostics) -> bool:
        """Whether a search of this wider library is worth its cost, beside the law so far."""
        return True

    def may_improve(self, pilot: C, incumbent: C) -> bool:
        """Whether the pilot of a wider library leaves hope of beating the law so far."""
        return True
