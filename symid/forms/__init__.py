"""Closed forms for a curve, ranked by accuracy and complexity."""

from symid.forms.family import ARGUMENT
from symid.forms.ranking import Form, fitted_template, rank_forms

__all__ = ["ARGUMENT", "Form", "fitted_template", "rank_forms"]
