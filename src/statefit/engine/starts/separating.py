"""Each input's part of an output, from one regression on all the inputs that assumes no form of any path.

With many inputs each is a small part of the output. A search for one path at a time then takes the others' responses
for noise, and finds wrong dead times by chance.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.record import OutputRecord

_KNOTS = 20  # of each step response, which is straight between them
_READINGS = 10  # for each knot, at least
_REACH = 1 / 6  # of the record: the last knot
_RIDGE = 1e-4  # of each column's own size


def separated(record: OutputRecord, inputs: Sequence[int]) -> Array:
    """(input, time): the output less the other inputs' parts, with NaN where nothing was read."""
    count = int(np.clip(record.readings / len(inputs) / _READINGS, 2, _KNOTS))
    knots = np.unique(np.append(0, np.geomspace(1, max(_REACH * record.span, 2), count).round())).astype(int)
    first = np.arange(len(record)) - record.positions  # of each row's experiment
    back = np.maximum(np.arange(len(record)) - knots[:, None], first)
    # The sums of an input between two knots. Each experiment starts in balance with its first value.
    sums = [np.append(0, np.cumsum(record.u[j] - record.u[j][first])) for j in inputs]
    columns = np.array([-np.diff(total[back], axis=0) for total in sums])
    X = columns.reshape(-1, len(record))[:, record.read]
    X -= X.mean(axis=1, keepdims=True)
    gram = X @ X.T
    weights = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() + 1e-100), X @ record.y[record.read])
    parts = np.einsum("jk,jkt->jt", weights.reshape(len(inputs), -1), columns)
    return record.where_read(record.y - parts.sum(axis=0) + parts)
