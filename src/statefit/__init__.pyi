from . import plot as plot
from . import systems as systems
from . import theory as theory
from .basics.errors import DataError as DataError
from .basics.errors import FitWarning as FitWarning
from .data.data import Data as Data
from .fitting.front import fit as fit
from .fitting.stabilisation import stabilisation as stabilisation
from .io.read import read as read
from .methods.em import EM as EM
from .methods.full_state import FullState as FullState
from .methods.moments import Moments as Moments
from .methods.moments import markov_estimates as markov_estimates
from .methods.moments import stabilise as stabilise
from .methods.pem import PEM as PEM
from .methods.prefiltered import Prefiltered as Prefiltered
from .methods.regression import Regression as Regression
from .methods.sgd import SGD as SGD
from .methods.subspace import Subspace as Subspace
from .model.model import Model as Model
from .model.model import load as load
from .model.scores.compare import compare as compare
from .model.scores.residuals import validate as validate
from .numerics.realisation import ho_kalman as ho_kalman
from .report import write_report as write_report
from .sources.stream import Summary as Summary

__version__: str
