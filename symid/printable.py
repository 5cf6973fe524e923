"""Makes text from files safe to show."""


def printable(text: object, keep: str = "") -> str:
    r"""Spell out each control, direction or undecodable character, as in \x1b, except those in `keep`."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(text))
