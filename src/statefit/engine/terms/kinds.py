"""The terms that the search may add to a hypothesis. To add a disturbance, write its file and list it here."""

from __future__ import annotations

from statefit.engine.term import Term
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.jump import Jump
from statefit.engine.terms.level import Level
from statefit.engine.terms.load import Load
from statefit.engine.terms.path import Path
from statefit.engine.terms.shared_lag import SharedLag
from statefit.engine.terms.tone import Tone
from statefit.engine.terms.trend import Trend

OF_THE_PLANT: tuple[type[Term], ...] = (Path, InitialState, SharedLag)
DISTURBANCES: tuple[type[Term], ...] = (Level, Trend, Tone, Jump, Load)
