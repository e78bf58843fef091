"""Models of many orders from one factorisation, for a stabilisation diagram."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from statefit.basics.errors import DataError
from statefit.cleaning.study import study
from statefit.data.data import Data
from statefit.data.info import Info
from statefit.data.options import check_channels, check_size
from statefit.model.model import Model
from statefit.starts.subspace import predictor_states
from statefit.summary.arx import Arx
from statefit.transforms.channels import prepare
from statefit.transforms.restore import as_model


def models_by_order(data: Data, orders: Iterable[int]) -> dict[int, Model]:
    """The subspace model of each order, without error bars. Light damping wants long windows, so all lags are used."""
    orders = list(orders)
    most, p, m = max(orders), len(data.inputs), len(data.outputs)
    if np.iscomplexobj(data.y):
        raise DataError("The data is complex. Pass its real and imaginary parts as separate channels.")
    check_channels(len(data), m, p)
    check_size(1, 1, p + m, -(-most // m))
    prepared = prepare(data)
    found = study(prepared.record, most, None, max(most, 40))
    states = predictor_states(Arx(found.windows, found.feedthrough), found.windows.lags)
    info = Info("subspace", samples=len(data), lags=found.windows.lags)
    plants = {order: states.plant(order).estimate() for order in orders}
    return {n: as_model(plant, prepared.channels, info, np.zeros(p, int), data[:0]) for n, plant in plants.items()}
