"""Starts for a record in which no run of rows is whole, as when a sensor reports every few rows.

Its summary rests on guesses, and the models that it gives are rough. The samples choose among them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.cleaning.study import Study
from statefit.likelihood.refine import Refined, refine
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.starts.plant import Plant
from statefit.structures.statespace.structure import Freedom

_READINGS = 1000  # of each output: enough to choose among starts


def best_start(study: Study, order: int, freedom: Freedom) -> Refined[SampleErrors]:
    """The most likely of several starts, on rows that do not depend on the order."""
    assert study.record is not None
    record = study.record.excerpt(int(_READINGS / max(1 - study.missing, 0.1)))
    objective, field = SampleObjective(record, robust=True), list[Refined[SampleErrors]]()
    for plant in study.starts(order):
        for start in [plant, _simulator(objective, plant, freedom)] if record.inputs else [plant]:
            field.append(
                refine(objective, start, freedom, 4, 0.5, rival=min((fit.cost for fit in field), default=np.inf))
            )
    return refine(objective, min(field, key=lambda fit: fit.cost).plant, freedom, 25, 0.1)


def _simulator(objective: SampleObjective, plant: Plant, freedom: Freedom) -> Plant:
    """The plant refitted with no noise model. That of a start describes the guesses, and can hold it fast."""
    bare = replace(freedom.poles, radius=1.0).imposed(plant._replace(K=np.zeros_like(plant.K)))
    return refine(SampleObjective(objective.record), bare, replace(freedom, noise=False), 10, 0.5).plant
