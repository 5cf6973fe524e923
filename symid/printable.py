"""Makes text from files safe to show, and numbers easy to read."""

from decimal import Decimal

# Below this a share is rounding error, and its zeros are hard to count.
SMALLEST_SHARE = 1e-6


def printable(text: object, keep: str = "") -> str:
    r"""Spell out each control, direction or undecodable character, as in \x1b, except those in `keep`."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(text))


def percent(share: float) -> str:
    """Format a share as a percentage of two significant digits, never with an exponent."""
    if 0 < share < SMALLEST_SHARE:
        return f"under {percent(SMALLEST_SHARE)}"
    return f"{Decimal(f'{100 * share:.2g}'):f}%"
