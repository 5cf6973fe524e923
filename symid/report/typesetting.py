"""Equations as MathML, which browsers set with no script, font file or network."""

import re
from xml.etree import ElementTree

from latex2mathml.converter import convert
from markupsafe import Markup

from symid.model.model import Model

_TOKEN = re.compile(r"(?P<open>\\left\b|\\begin\b|\{)|(?P<close>\\right\b|\\end\b|\})|\\.|(?P<sign> [-+] )")


def formulas(model: Model) -> list[list[Markup]]:
    """For each equation, one <math> element for each summand: browsers never break a line inside one."""
    return [[_mathml(piece) for piece in summands(line)] for line in model.latex_lines()]


def summands(latex: str) -> list[str]:
    """Cut before each plus or minus sign that is outside all brackets."""
    depth, cuts = 0, [0]
    for token in _TOKEN.finditer(latex):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "sign" and not depth:
            cuts.append(token.start())
    return [latex[start:end].strip() for start, end in zip(cuts, [*cuts[1:], len(latex)], strict=True)]


def _mathml(latex: str) -> Markup:
    # The empty group keeps a leading sign a binary operator, with its spaces.
    text = convert(f"{{}} {latex}" if latex[0] in "+-" else latex)
    try:
        ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return Markup("<code>{}</code>").format(latex)
    return Markup(text.replace("<math ", '<math displaystyle="true" ', 1))
