from . import plots as plots
from . import report as report
from . import systems as systems
from .correlation.ace import ace as ace
from .data import as_runs as as_runs
from .data import load as load
from .data import load_probes as load_probes
from .discovery.api import discover as discover
from .discovery.api import fit as fit
from .discovery.comparison import compare as compare
from .discovery.fit import Fit as Fit
from .discovery.ranking import Comparison as Comparison
from .discovery.refinement import refine as refine
from .errors import InputError as InputError
from .model.model import Model as Model
from .model.model import load_model as load_model
from .observation.observations import Experiment as Experiment
from .symbolic.builders import derivatives as derivatives
from .symbolic.builders import transformations as transformations
from .validation import Validation as Validation

__version__: str
