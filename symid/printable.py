"""Makes text from files safe to show, and numbers easy to read."""

import textwrap
from collections.abc import Iterable
from decimal import Decimal

# Below this a share is rounding error, and its zeros are hard to count.
SMALLEST_SHARE = 1e-6
# Prose is broken into lines of this length.
WIDTH = 110


def printable(text: object, keep: str = "") -> str:
    r"""Spell out each control, direction or undecodable character, as in \x1b, except those in `keep`."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(text))


def percent(share: float) -> str:
    """Format a share as a percentage of two significant digits, never with an exponent."""
    if 0 < share < SMALLEST_SHARE:
        return f"under {percent(SMALLEST_SHARE)}"
    return f"{Decimal(f'{100 * share:.2g}'):f}%"


def range_text(low: float, high: float, digits: int = 4) -> str:
    """Format a range as "0 to 2.5". An end that is rounding error beside the other is zero."""
    least = SMALLEST_SHARE * max(abs(low), abs(high))
    return " to ".join(f"{0 if abs(end) < least else end + 0:.{digits}g}" for end in (low, high))


def wrapped(text: str, width: int = WIDTH, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(width, indent, "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def lines_within(texts: Iterable[str], room: int, width: int = WIDTH, indent: str = "") -> list[str]:
    """Break into lines as many of the texts, in their order and each whole, as there is room for."""
    lines: list[str] = []
    for text in texts:
        broken = wrapped(text, width, indent)
        lines += broken if len(lines) + len(broken) <= room else []
    return lines
