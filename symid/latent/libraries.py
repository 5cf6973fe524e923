"""The built-in terms for a latent field, as a law's candidates or as instruments beside a declared one."""

from collections.abc import Mapping
from dataclasses import replace

from symid.latent.problem import Sums, joined
from symid.symbolic.builtin import MAX_ORDER, builtin_library
from symid.symbolic.extensions import with_controls
from symid.symbolic.library import Library
from symid.symbolic.scope import Scope


def builtin_system(scope: Scope, orders: Mapping[str, int], controls: tuple[str, ...] = ()) -> Library:
    """The built-in ansatz for these fields, each of its order in time, also times each control."""
    in_space = (MAX_ORDER,) * len(scope.space)
    every = [builtin_library(field, scope, in_space, order, frozenset()) for field, order in orders.items()]
    return joined([with_controls(one, controls) for one in {one.lhs: one for one in every}.values()])


def with_instruments(library: Library, sums: Sums) -> Library:
    """The built-in terms of the measured fields stand by, to show what a declared law misses.

    A term in a hidden field's equation, or one that holds a hidden field, may only redefine that field.
    """
    orders = {lhs.field: lhs.orders[0] for lhs in library.lhs if lhs.orders[0] and lhs.field in sums}
    seen = library.scope.with_fields(tuple(field for field in library.scope.fields if field in sums))
    builtin = builtin_system(seen, orders).terms if orders else ()
    return replace(
        library, terms=(*library.terms, *(replace(term, instrument_only=True) for term in builtin))
    )
