"""A quick look at whether a plant whose errors are white may yet not be linear."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statefit.cleaning.study import Study
from statefit.engine.residuals import bends_in, restlessness_in
from statefit.numerics.response import simulate, spectral_radius
from statefit.starts.plant import Plant

_ROWS = 1500  # enough to show what matters, so that a long record pays next to nothing
_CHANNELS = 4  # of the inputs, and of the outputs


def owes_to_inputs(study: Study, plant: Plant) -> bool:
    """Whether the high-order ARX errors depend on the inputs or on this plant's response, in size or by a bend."""
    arx = study.arx
    if study.filled is None or not study.filled.inputs or arx.exact or study.mostly_imputed or study.coarse:
        return False
    record, (A, B, C, D, *_) = study.filled.excerpt(_ROWS), plant
    if len(record) < 5 * arx.lags or spectral_radius(A) > 1 + 1 / _ROWS:
        return False
    windows = sliding_window_view(record.z.ravel(), len(arx.whitener) - 1)[:: record.z.shape[1]]
    errors = np.pad(np.ascontiguousarray(windows) @ arx.whitener[1:] + arx.whitener[0], [(arx.lags, 0), (0, 0)])
    responses = simulate(A, B[:, :-1], C, D[:, :-1], record.u - record.u[0], np.zeros(len(A)))
    counted = record.positions >= arx.lags
    for own, response in zip(errors.T[:_CHANNELS], responses.T, strict=False):
        signals = np.vstack([record.u.T[:_CHANNELS], response])
        if restlessness_in(own, counted, response).matters or bends_in(own, counted, signals).matters:
            return True
    return False
