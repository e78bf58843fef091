"""Hypotheses that the search may not take, however well they score. Each rule is a function that finds a fault."""

from __future__ import annotations

from statefit.engine.constraints import Constraints
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.record import OutputRecord
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.trend import Trend

_ENDLESS = 50  # records: half of the longest lag that refinement allows


def trend_mimics_integrator(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> bool:
    """A trend beside an integrator, or beside a lag that the record cannot tell from one.

    An integrator that is off balance says the same, and says where the balance is.
    """
    slow = any(path.integrates or 2 * sum(path.times) > record.span for path in hypothesis.paths)
    return slow and hypothesis.first(Trend) is not None


def moves_though_seen_at_rest(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> bool:
    """A start in motion in a step test whose output begins level: it could only steal the response to the step."""
    start = hypothesis.first(InitialState)
    if start is None or known.moving or not record.begins_level:
        return False
    # The first input need not balance an integrator.
    alone = record.experiments == len(known.inputs) == 1
    off_balance = alone and any(path.integrates and not path.zeros for path in hypothesis.paths)
    # A level start shows no rest within the dead time, and moves that are repeated leave nothing to steal.
    hidden = start.late and all(len(rows) > 1 for rows in record.inputs.few_moves.values())
    return not (off_balance or hidden)


def lags_that_mimic_integrators(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> int:
    """Lags that are on their way to their bound. Each is an integrator, and its gain is only that bound's."""
    if known.integrates is False:
        return 0
    return sum(sum(path.times) > _ENDLESS * record.span for path in hypothesis.paths)


def paths_that_answer_later_inputs(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> int:
    """Paths that begin to respond only when their input has made all its few moves, and the next input has begun.

    Where inputs are stepped alike, one after another, such a path follows a part of the later input's response.
    """
    moves = {j: rows for j, rows in record.inputs.few_moves.items() if len(rows)}
    paths = [path for path in hypothesis.paths if len(moves.get(path.input, ())) > 1 and not path.dead_known]
    return sum(
        any(moves[path.input][-1] < rows[0] < moves[path.input][0] + path.dead for rows in moves.values())
        for path in paths
    )


def rings_by_itself(hypothesis: Hypothesis, record: OutputRecord) -> bool:
    """Beside an integrator, a resonance that is ringing when the record begins and has not died down when it ends.

    That is a tone which owes nothing to the inputs. A simulator may not have one: it would follow a position loop's
    repeated trajectory by rote. A most likely hypothesis may, since there it competes with a true tone.
    """
    decays = [(1 / lag).real for path in hypothesis.paths if path.integrates for lag in path.lags.tolist() if lag.imag]
    return hypothesis.first(InitialState) is not None and any(decay * record.span < 1 for decay in decays)


RULES = (
    trend_mimics_integrator,
    lags_that_mimic_integrators,
    moves_though_seen_at_rest,
    paths_that_answer_later_inputs,
)


def violations(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> int:
    """How many faults a hypothesis has, by these rules and by what the user has asked for."""
    return known.violations(hypothesis) + faults(hypothesis, record, known)


def faults(hypothesis: Hypothesis, record: OutputRecord, known: Constraints) -> int:
    """Those by the rules alone."""
    return sum(rule(hypothesis, record, known) for rule in RULES)
