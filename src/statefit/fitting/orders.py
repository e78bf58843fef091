"""Models of many orders from one factorisation, for a stabilisation diagram."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.study import study
from statefit.data.data import Data
from statefit.data.info import Info
from statefit.data.options import check_channels, check_size
from statefit.starts.plant import Estimate
from statefit.starts.scales import far_back, window_only
from statefit.structures.statespace.starting.scales import tuned
from statefit.transforms.channels import prepare
from statefit.transforms.restore import as_model

_LAGS = 40  # at least: light damping wants a long window


class Orders:
    """models: the subspace model of each order, without error bars. needed: the order that the data calls for."""

    def __init__(self, data: Data, orders: list[int]) -> None:
        most, p, m = max(orders), len(data.inputs), len(data.outputs)
        if np.iscomplexobj(data.y):
            raise DataError("The data is complex. Pass its real and imaginary parts as separate channels.")
        check_channels(len(data), m, p)
        check_size(1, 1, p + m, -(-most // m))
        prepared = prepare(data)
        found = study(prepared.record, most, None, max(most, _LAGS))
        assert found.filled is not None
        scales = far_back(found.filled, found.feedthrough, found.windows.lags)
        if scales is None or len(scales.bank) * found.filled.outputs < most:
            scales = window_only(found.filled, found.feedthrough, found.windows.lags)
        best = tuned(scales, orders)
        self._scales, self.needed = best.scales, best.needed
        self._lift = prepared.channels.lift[p:, found.filled.inputs :]
        info = Info("subspace", samples=len(data), lags=found.windows.lags)
        self.models = {
            order: as_model(self._estimate(order), prepared.channels, info, np.zeros(p, int), data[:0])
            for order in orders
        }

    def _estimate(self, order: int) -> Estimate:
        return self._scales.plant(self._scales.states(order)).estimate()

    def replicates(self, orders: list[int]) -> Iterator[list[tuple[Array, Array]]]:
        """For each stretch of the record that is left out, and each of these orders: poles, and shapes as columns."""
        for plants in self._scales.replicates(self._scales.states(max(orders)), orders):
            modal = ((np.linalg.eig(plant.A), self._lift @ plant.C) for plant in plants)
            yield [(poles, C @ vectors) for (poles, vectors), C in modal]
