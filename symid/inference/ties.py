"""A tie is one coefficient for several summands, as a Laplacian has for its axes. Every tie is tested."""

from collections.abc import Iterable

from symid.inference.dictionary import Dictionary
from symid.inference.subsets import Subset


def _summands(dictionary: Dictionary, atom: int) -> dict[tuple, float]:
    """The summands of an atom, each with its weight."""
    column, scale = dictionary.atoms[atom][2:]
    return {
        (*piece[:3], bool(piece.weight.imag)): scale * (piece.weight.real or piece.weight.imag)
        for piece in dictionary.pieces_of(column)
    }


def parts_of_tie(dictionary: Dictionary, atom: int) -> dict[int, float]:
    """The atoms that are each one summand of this one, with their weights in it. Empty if any is lacking."""
    if len(dictionary.term_of(atom).parts) < 2 or len(whole := _summands(dictionary, atom)) < 2:
        return {}
    by_atom = {other: _summands(dictionary, other) for other in range(len(dictionary.atoms))}
    parts = {
        other: whole[summand] / weight
        for other, summands in by_atom.items()
        for summand, weight in summands.items()
        if len(summands) == 1 and summand in whole
    }
    return parts if len(parts) == len(whole) else {}


def untied(atoms: Subset, tie: int, parts: Iterable[int]) -> Subset:
    """Replace a tie by its parts."""
    return tuple(sorted({*atoms, *parts} - {tie}))
