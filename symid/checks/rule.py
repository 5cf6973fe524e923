"""What a check is given, and how one is defined."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from symid.inference.diagnostics import Diagnostics
from symid.inference.posterior import Posterior
from symid.inference.verdict import Check, Criterion, Status
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.library import Library, Term, describe


class Subject(NamedTuple):
    """The equation with the left side `lhs`, in a fitted law."""

    posterior: Posterior
    lhs: FieldDerivative

    @property
    def diagnostics(self) -> Diagnostics:
        return self.posterior.diagnostics

    @property
    def library(self) -> Library:
        return self.posterior.estimate.dictionary.library

    def listed(self, terms: Iterable[Term | int]) -> str:
        """Terms, or atoms of the dictionary, as ansatz text with commas between them."""
        whole = (term if isinstance(term, Term) else self.diagnostics.as_term(term) for term in terms)
        return ", ".join(describe(term, self.library.scope, digits=4) for term in whole)


Test = Callable[[Subject, Criterion], Check]


class Rule(NamedTuple):
    criterion: Criterion
    test: Test


def rule(code: str, status: Status, claim: str) -> Callable[[Test], Rule]:
    """Make a `Rule` of a function that returns `criterion.result(...)` or `criterion.not_run(...)`."""
    return lambda test: Rule(Criterion(code, status, claim), test)
