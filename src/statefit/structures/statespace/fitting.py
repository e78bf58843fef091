"""From a source to a state-space candidate, by any method."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from statefit.basics.arrays import Array
from statefit.cleaning.excitation import input_notes
from statefit.data import notes as say
from statefit.data.info import Info, Lazy, Note
from statefit.data.options import Options
from statefit.likelihood.refine import refine
from statefit.model.model import Model
from statefit.numerics.response import unstable
from statefit.sources.source import Evidence, Passes, Source
from statefit.starts.plant import Estimate, Plant
from statefit.structures.candidate import Candidate
from statefit.structures.statespace.astray import runs_astray
from statefit.structures.statespace.optimum import RefinedEstimate, completed
from statefit.structures.statespace.order import may_be_surplus, order_table, rank_orders
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import plainly_stable
from statefit.structures.statespace.starting.delay import delay_in_summary, find_delay
from statefit.structures.statespace.starting.large import by_regression

Estimator = Callable[[Problem], Estimate | RefinedEstimate]


def candidate(
    source: Source, options: Options, estimator: Estimator, judge: Callable[[Plant], float] | None = None
) -> Candidate:
    """`judge` gives the score, for a field that has rivals."""
    evidence, problem = posed(source, options)
    found = by_regression(problem) or estimator(problem)
    needs_samples = False
    if isinstance(found, RefinedEstimate):
        needs_samples = evidence.passes is None and _wants_second_pass(found, problem)
        found, problem = _with_second_pass(found, problem, evidence, estimator)
    score = judge(found.fit.plant if isinstance(found, RefinedEstimate) else Plant.of(found)) if judge else 0.0
    return replace(candidate_of(evidence, problem, found), score=score, needs_samples=needs_samples)


def posed(source: Source, options: Options, delay: Array | None = None) -> tuple[Evidence, Problem]:
    """The record with its dead time taken out, and what a method is given of it."""
    evidence = source.summary(dead_time(source, options) if delay is None else delay)
    start = None if options.start is None else evidence.start(options.start)
    return evidence, Problem(options, evidence.study, evidence.record, start)


def candidate_of(evidence: Evidence, problem: Problem, found: Estimate | RefinedEstimate) -> Candidate:
    options, order = problem.options, len((found.fit.plant if isinstance(found, RefinedEstimate) else found).A)

    def model() -> Model:
        if isinstance(found, RefinedEstimate):
            estimate, feedthrough, info = found.estimate(problem.study), found.fit.structure.feedthrough, found.info
            if evidence.passes and estimate.uncertainty and found.on_samples:
                estimate.uncertainty.get()  # now, while the cluster is there
        else:
            chosen = not (options.order or options.traits.outputs_are_states)
            estimate, feedthrough = found, problem.feedthrough
            info = Info(orders=order_table(problem.study, problem.ranking.scores) if chosen else ())
        estimate = completed(estimate, problem.study, feedthrough)
        notes = (*estimate.notes, *_notes(estimate, info, problem, feedthrough, evidence.input_names))
        info = replace(
            info, method=options.method, lags=problem.study.windows.lags, history=estimate.history, notes=notes
        )
        return evidence.model(estimate, info, feedthrough, options.traits.outputs_are_states)

    return Candidate(f"state space of order {order}", Lazy(model), order=order, free=True)


def dead_time(source: Source, options: Options) -> Array | None:
    """For each of the user's inputs, in samples. None where it is given, or is not looked for."""
    if options.delay is not None or not options.traits.mends or (excerpt := source.excerpt()) is None:
        return None
    delay, study = excerpt.delay.copy(), excerpt.study
    search = delay_in_summary if study.record is None else find_delay
    delay[excerpt.channels.live_inputs] = search(study, Problem(options, study).freedom)
    return delay


def _wants_second_pass(found: RefinedEstimate, problem: Problem) -> bool:
    return problem.study.record is None and bool(_gain(found, problem) or problem.options.focus == "simulation")


def _with_second_pass(
    found: RefinedEstimate, problem: Problem, evidence: Evidence, estimator: Estimator
) -> tuple[RefinedEstimate, Problem]:
    """A fit to a summary alone, carried on over the samples where they have more to give; or a note that they have."""
    study, options, passes = problem.study, problem.options, evidence.passes
    if not _wants_second_pass(found, problem):
        return found, problem
    if passes is None:
        note = say.second_pass(_gain(found, problem))
        return replace(found, info=replace(found.info, notes=(*found.info.notes, note))), problem
    if (pilot := passes.pilot()) is None:
        return found, problem
    # The pilot's own fit says which errors to minimise; the passes over all partitions then do so.
    order = found.fit.plant.order if problem.certain_order else None
    pilot = replace(pilot, order=order, feedback=study.feedback, feedthrough=study.feedthrough, scattered=1.0)
    local = Problem(replace(options, order=order), pilot, pilot.record, problem.given_start)
    second = estimator(local)
    if not (isinstance(second, RefinedEstimate) and second.on_samples):
        return found, problem
    return _polished(second, found, passes), local


def _polished(pilot: RefinedEstimate, summary: RefinedEstimate, passes: Passes) -> RefinedEstimate:
    """Carry a fit to the pilot on over the whole record, from it or from the summary's fit, whichever is better."""
    fit, rival = pilot.fit, summary.likely.fit.plant
    objective, starts = passes.objective(fit, pilot.info.horizon), [fit.plant]
    if rival.order == fit.plant.order and not fit.structure.poles.any:
        rival = rival._replace(K=rival.K * fit.structure.noise, root=fit.plant.root)
        starts.append(fit.structure.tidy(rival, objective))
    fit = refine(objective, min(starts, key=lambda plant: objective.errors(plant).cost), fit.structure, 8, 0.3)
    return replace(pilot, fit=fit, info=replace(pilot.info, orders=pilot.info.orders or summary.info.orders))


def _gain(found: RefinedEstimate, problem: Problem) -> str:
    """What a pass over the samples would gain, in words; empty if nothing."""
    likely, study, reasons = found.likely, problem.study, []
    if likely.window_loss:
        reasons.append(
            f"use the plant's long memory (the window of {study.windows.lags} lags adds "
            f"{100 * likely.window_loss:.2g}% to the prediction errors' variance, and most to slow poles' errors)"
        )
    if likely.lacks_fit and study.windows.inputs and problem.options.focus != "prediction":
        reasons.append("fit for simulation, since this order lacks fit")
    if study.heavy:
        reasons.append("weigh down the heavy tails of the noise")
    if study.missing > 0.03:
        reasons.append("use the exact likelihood across the gaps")
    return ", and ".join(reasons)


def _notes(estimate: Estimate, info: Info, problem: Problem, feedthrough: bool, inputs: list[str]) -> Iterator[Note]:
    study, options, order = problem.study, problem.options, len(estimate.A)
    if study.feedback:
        yield say.feedback(not feedthrough, options.method if options.traits.open_loop_only else None)
    yield from input_notes(study, order, inputs)
    yield from info.notes
    asked = options.order and options.traits.mends and not options.start and info.focus != "simulation"
    if asked and may_be_surplus(study, order):
        enough = rank_orders(study, problem.freedom, order, sparing=False).plant.order
        yield from [say.surplus_order(order, enough)] * (enough < order)
    unchecked = not (info.focus or estimate.notes or study.feedback)
    if unchecked and unstable(estimate.A) and plainly_stable(study.slowest, study.windows.count):
        yield say.unstable(options.method)
    elif unchecked and runs_astray(estimate, problem):
        yield say.astray(options.method)
