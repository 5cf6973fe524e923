"""Pictures of data, fits and validations.

Each function draws on the matplotlib axes that it is given, or else on a new pyplot figure, and returns the
axes. None changes matplotlib's settings or shows a window. Names are drawn as plain text, never as mathtext.
"""

from symid.plots.delay import plot_delay
from symid.plots.field import plot_field, plot_reconstruction
from symid.plots.prediction import plot_prediction
from symid.plots.regions import plot_region
from symid.plots.transformations import plot_functions, plot_transformations
from symid.plots.validation import plot_validation

__all__ = [
    "plot_delay",
    "plot_field",
    "plot_functions",
    "plot_prediction",
    "plot_reconstruction",
    "plot_region",
    "plot_transformations",
    "plot_validation",
]
