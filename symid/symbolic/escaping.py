"""Writes any character in plain LaTeX, or its code point if LaTeX lacks it."""

import unicodedata

from symid.printable import printable

_TEXT = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
}
_MATH = {"°": r"^{\circ}", "µ": r"\mu", "·": r"\cdot", "−": "-", "×": r"\times", "±": r"\pm", "∇": r"\nabla"}
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
# LaTeX sets the accented letters up to here by itself.
_LAST_LATIN = 0xFF


def _in_math(sign: str) -> str:
    """Return the LaTeX of a character in math mode, or "" if there is none."""
    name = unicodedata.name(sign, "").replace("LAMDA", "LAMBDA").split()
    if name[:1] == ["GREEK"] and len(name) == 4 and name[3] != "OMICRON":
        letter = name[3].lower() if name[1] == "SMALL" else name[3].title()
        return f"\\{letter}" * (name[1] == "SMALL" or letter in _GREEK_CAPITALS)
    return _MATH.get(sign, "")


def _in_text(sign: str) -> str:
    is_accented = ord(sign) <= _LAST_LATIN and " WITH " in unicodedata.name(sign, "")
    if sign in _TEXT or sign.isascii() or is_accented:
        return _TEXT.get(sign, sign)
    if math := _in_math(sign):
        return rf"\ensuremath{{{math}}}"
    plain = "".join(part for part in unicodedata.normalize("NFKD", sign) if not unicodedata.combining(part))
    return escaped(plain) if plain != sign else f"(U+{ord(sign):04X})"


def escaped(text: str) -> str:
    """Escape text for LaTeX's text mode."""
    return "".join(map(_in_text, printable(text)))


def with_plain_letters(formula: str) -> str:
    """Replace the letters of a LaTeX formula that are not ASCII by commands."""
    return "".join(
        s if s.isascii() else f"{{{_in_math(s)}}}" if _in_math(s) else rf"\text{{{_in_text(s)}}}"
        for s in formula
    )
