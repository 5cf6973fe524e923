"""The fields that a declared equation does not mention, and their products, as instruments."""

from dataclasses import replace

from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.widening import Widening
from symid.evidence.source import Source
from symid.inference.posterior import Posterior
from symid.symbolic.library import Library


class AllInstruments(Widening):
    """Their number grows as the cube of the fields', so they are made only to name what a law lacks."""

    title = "the couplings to all other fields, as instruments"

    def library(self, source: Source, solution: Solution) -> Library | None:
        library = solution.library
        is_wanting = library.declared and not solution.posterior.diagnostics.is_adequate
        if not is_wanting or len(source.scope.fields) > libraries.MAX_BUILTIN_FIELDS:
            return None
        declared = tuple(term for term in library.terms if not term.instrument_only or term.of_rival)
        return libraries.with_instruments(source, replace(library, terms=declared), couples_all=True)

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        return True
