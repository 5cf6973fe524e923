"""Closed forms for a curve, ranked by accuracy and complexity."""

from symid.forms.form import ARGUMENT, Form
from symid.forms.ranking import rank_forms

__all__ = ["ARGUMENT", "Form", "rank_forms"]
