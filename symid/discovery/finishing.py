"""What every fitter does last, on its way from a fitted law to a model."""

from msgspec.structs import replace

from symid.model.derivation import notes_on_constants
from symid.model.quantities import with_units
from symid.model.schema import ModelRecord
from symid.symbolic.library import as_ansatz_text
from symid.symbolic.parametric import ParametricLaw


def dropped_terms(proposed: ParametricLaw, kept: ParametricLaw) -> dict[str, list[str]]:
    """By left side, the terms of a proposed law that a selection has left out."""
    lost = [constant for constant in proposed.coefficients if constant not in kept.constants]
    return {
        as_ansatz_text(lhs, kept.scope): [proposed.term_text(c) for c in lost if right.has(c)]
        for lhs, right in proposed.rates.items()
    }


def finished(record: ModelRecord) -> ModelRecord:
    """The record with its units, and with notes on what the data says of its constants."""
    record = with_units(record)
    return replace(record, notes=[*record.notes, *notes_on_constants(record)])
