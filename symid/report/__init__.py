"""A model as one HTML page that works offline."""

from symid.report.page import write_figures, write_report

__all__ = ["write_figures", "write_report"]
