"""The terms that the search may add to a hypothesis. To add a disturbance, write its file and list it here."""

from __future__ import annotations

from statefit.engine.curves.friction import Friction
from statefit.engine.curves.loss import Loss
from statefit.engine.curves.sensor import Sensor
from statefit.engine.curves.valve import Valve
from statefit.engine.curves.varying_lag import VaryingLag
from statefit.engine.term import Term
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.jump import Jump
from statefit.engine.terms.level import Level
from statefit.engine.terms.load import Load
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.shared_lag import SharedLag
from statefit.engine.terms.tone import Tone
from statefit.engine.terms.trend import Trend

OF_THE_PLANT: tuple[type[Term], ...] = (PathTerm, InitialState, SharedLag)
CURVES: tuple[type[Term], ...] = (Valve, Loss, VaryingLag, Friction, Sensor)
DISTURBANCES: tuple[type[Term], ...] = (Level, Trend, Tone, Jump, Load)
