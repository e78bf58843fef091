"""Pictures of a model and of the evidence for it.

Each function returns a Matplotlib figure that pyplot does not know of: it shows in a notebook, has `savefig`,
and needs no closing. To draw in a window, or at another size, pass your own: `figure=plt.figure()`.
"""

from statefit.plot.curves import curves
from statefit.plot.evidence import order, residuals, stabilisation
from statefit.plot.frequency import bode, spectrum
from statefit.plot.loops import loop_step, margins
from statefit.plot.records import compare, record
from statefit.plot.responses import poles, step, step_matrix

__all__ = [
    "bode",
    "compare",
    "curves",
    "loop_step",
    "margins",
    "order",
    "poles",
    "record",
    "residuals",
    "spectrum",
    "stabilisation",
    "step",
    "step_matrix",
]
