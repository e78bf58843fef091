"""Everything about a record that does not depend on the model's order: its summary, spikes, gaps and feedback."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.basics.errors import DataError
from statefit.cleaning import spikes
from statefit.cleaning.control_law import CERTAIN, LIKELY, control_share, restless_inputs, smooth_inputs
from statefit.cleaning.mending import Mending, mended, pilot_of
from statefit.cleaning.step_tests import moves_seldom
from statefit.data.info import Lazy
from statefit.data.record import Record
from statefit.numerics.response import spectral_radius
from statefit.numerics.tails import heavy_tailed
from statefit.starts.plant import Plant
from statefit.starts.subspace import States, classical_states, predictor_states
from statefit.summary.arx import Arx, best_lags, follows_a_short_law, has_feedback
from statefit.summary.whitening import Residuals, Whitening, whitening_of
from statefit.summary.windows import Windows, summarise

USUAL_LAGS = 24
FEW = 0.02  # the share of imputed values that adds 1% to an estimate's error, as the tolerance of a refinement does
_GLANCE = 8  # lags that are enough to show plain damage
_MOST_ENTRIES = 1300  # of a window, unless the order needs more: the summary's algebra is cubic in this


@dataclass(frozen=True)
class Study:
    """windows: the summary. order: the one asked for, if any.

    record: the samples, where they are at hand. Spikes are now missing readings, inputs have no gaps, and long
        outages are breaks. filled: the same with imputed values for all that is missing; `windows` summarises it.
    set_aside: (row, output) of each spike, by the rows of the record that was studied.
    missing: the share of the outputs' readings that are imputed.
    mostly_imputed: whether those are so many that the summary is good for starts only, and judges nothing.
    heavy: whether what is left of the noise has heavy tails.
    trimmed: then, the summary without the windows that hold its very largest values, if enough are left.
    scattered: for a long record with inputs that keep moving, the largest share of any output that is imputed. It is
        1 for other records, and where runs of imputed values are more than FEW.
    controlled: whether an input is certainly a known kind of controller's answer to the reading of the same sample.
    """

    windows: Windows
    order: int | None
    feedback: bool
    feedthrough: bool
    record: Record | None = None
    filled: Record | None = None
    set_aside: Array = field(default_factory=lambda: np.empty((0, 2), int))
    missing: float = 0.0
    mostly_imputed: bool = False
    heavy: bool = False
    trimmed: Lazy[Windows | None] | None = None
    controlled: bool = False
    scattered: float = 1.0

    @classmethod
    def of(cls, windows: Windows, order: int | None, feedthrough: bool | None, filled: Record | None = None) -> Study:
        """With `feedthrough` None, D is estimated unless there is feedback. `filled` are the samples, if at hand."""
        share = 0.0 if filled is None else control_share(filled, windows)
        feedback = share > LIKELY or has_feedback(windows)
        # A held input is foretold by when it last moved, which a late output remembers.
        feedback = feedback or (filled is not None and follows_a_short_law(windows, restless_inputs(filled)))
        return cls(
            windows, order, feedback, not feedback if feedthrough is None else feedthrough, controlled=share > CERTAIN
        )

    @cached_property
    def arx(self) -> Arx:
        least = -(-2 * (self.order or 2) // self.windows.outputs)
        return Arx(self.windows.shortened(best_lags(self.windows, least, self.inflation)), self.feedthrough)

    @cached_property
    def states(self) -> States:
        return self.states_for(self.order)

    def states_for(self, order: int | None) -> States:
        arx, m = self.arx, self.windows.outputs
        if order and order > arx.lags * m:
            arx = Arx(self.windows.shortened(min(self.windows.lags, -(-2 * order // m))), self.feedthrough)
        key = arx.lags, min(arx.lags, max(10, -(-2 * (order or 30) // m)))
        if key not in self._states:
            self._states[key] = predictor_states(arx, key[1])
        return self._states[key]

    @cached_property
    def _states(self) -> dict[object, States]:
        """By their horizons, which neighbouring orders share."""
        return {}

    def starts(self, order: int) -> Iterator[Plant]:
        """Subspace fits of both kinds; the classical ones with short and long horizons."""
        windows = self.windows
        yield self.states_for(order).plant(order)
        least, most = -(-order // windows.outputs), (windows.lags + 1) // 2
        for future in sorted({min(max(future, least + 1), most) for future in (3, 7, 15, 36, 2 * least)}):
            if future >= least:
                if future not in self._states:
                    self._states[future] = classical_states(windows.shortened(2 * future - 1), future, self.feedthrough)
                yield self._states[future].plant(order)

    @cached_property
    def slowest(self) -> float:
        """The size of the largest pole of a regression with few lags. Surplus lags add poles near the circle."""
        arx = Arx(self.windows.shortened(best_lags(self.windows, 2, penalty=3)), self.feedthrough)
        p, d, m = arx.windows.inputs, arx.windows.width, arx.windows.outputs
        companion = np.eye(arx.lags * m, k=m)
        companion[-m:] = arx.coefficients[1 : 1 + arx.lags * d].reshape(-1, d, m)[:, p:].reshape(-1, m).T
        return spectral_radius(companion)

    @cached_property
    def coarse(self) -> bool:
        """Whether a sensor's steps dwarf its noise. Its errors are then mostly zero, and fit no law of noise."""
        if self.record is None or not self.heavy:
            return False
        step = spikes.resolution(self.record.excerpt(20_000).y)
        return bool((step > 2.5 * np.linalg.norm(self.arx.root, axis=1)).any())

    @cached_property
    def narrow_band(self) -> bool:
        """Whether an input's past all but foretells it. Subspace starts of low order are then often poor."""
        sizes = abs(self.windows.R.diagonal()[1:]).reshape(-1, self.windows.width)[:, : self.windows.inputs]
        return bool((sizes[-1] < 0.01 * sizes[0]).any())

    @cached_property
    def seldom_moves(self) -> bool:
        """Whether an input makes only a few moves, so that no part of its response is ever repeated."""
        return self.filled is not None and any(map(moves_seldom, self.filled.u.T))

    @property
    def inflation(self) -> float:
        """How much the imputed values inflate a chi-squared statistic from the summary."""
        return (1 + self.missing) / (1 - self.missing)


def samples_needed(order: int, inputs: int, outputs: int) -> int:
    """The fewest rows from which one experiment gives a model of this order."""
    lags = -(-order // outputs)
    return lags + (lags + 1) * (inputs + outputs) + 3


def usable_lags(record: Record, order: int | None, wanted: int) -> int:
    """As many of the `wanted` lags as leave enough windows."""
    lengths, d = np.diff(record.edges), record.z.shape[1]
    least = -(-(order or 1) // record.outputs)
    lags = np.arange(least, max(least, min(wanted, max(_MOST_ENTRIES // d - 1, 2 * least))) + 1)
    counts, entries = np.maximum(lengths[:, None] - lags, 0).sum(axis=0), 1 + (lags + 1) * d
    if counts[0] < entries[0] + 2:
        several = f" in {len(lengths)} pieces, the longest of {lengths.max()}" if len(lengths) > 1 else ""
        raise DataError(
            f"There are {len(record)} usable samples{several}, but order {order or 1} with {record.inputs} "
            f"inputs and {record.outputs} outputs needs at least "
            f"{samples_needed(order or 1, record.inputs, record.outputs)} in a row, and a good model many more. "
            "Record for longer, or lower the order. Signals are (time, channel): check that none is transposed."
        )
    roomy = (counts >= 4 * entries) & (2 * counts >= counts[0])
    possible = (counts >= 1.5 * entries) & (lags <= 2 * least)
    return int(lags[roomy | possible].max(initial=least))


def study(record: Record, order: int | None, feedthrough: bool | None, lags: int | None = None) -> Study:
    """Summarise a record, after mending whatever is wrong with it. Clean data is read twice, and no more."""
    wanted = lags or max(USUAL_LAGS, -(-3 * (order or 1) // record.outputs))
    kept = _without_outages(record, wanted)
    record = record.keep(kept)
    length = usable_lags(record, order, wanted)
    pilot = pilot_of(record, length)
    plain = not (record.gappy or len(spikes.wild_at_the_start(record, length)[0]))
    # Damage that shows in the pilot spares a summary of all the rows as they are.
    if plain and (pilot is None or _gaussian(Arx(summarise(pilot, min(length, _GLANCE)), True), pilot)):
        windows = _grown(summarise(record, length), record, order, lags is None)
        found = Study.of(windows, order, feedthrough, record)
        # Where D is held at zero, it may yet be what makes the errors Gaussian.
        if _gaussian(found.arx, record) or (not found.feedthrough and _gaussian(Arx(found.arx.windows, True), record)):
            return _with(found, record=record, filled=record)

    mending = mended(record, length, feedthrough, pilot)
    filled, unknown = mending.filled, mending.unknown
    rows, channels = np.divmod(np.flatnonzero(mending.bad), record.z.shape[1])
    unknown, z = unknown[unknown % record.z.shape[1] >= record.inputs], filled.z.copy()
    z.reshape(-1)[unknown] = np.nan
    found = replace(
        Study.of(_grown(mending.windows, filled, order, lags is None), order, feedthrough, filled),
        record=record.with_samples(z),
        filled=filled,
        set_aside=np.column_stack([rows if kept.all() else np.flatnonzero(kept)[rows], channels - record.inputs]),
        mostly_imputed=mending.mostly_imputed,
        missing=len(unknown) / record.y.size,
    )
    if mending.piloted and not (smooth_inputs(found.windows).any() and found.seldom_moves):
        found = replace(found, scattered=_scattered(unknown, record))
    return found if found.arx.exact or found.mostly_imputed else _with_tails(found, mending)


def _scattered(cells: Array, record: Record) -> float:
    d = record.z.shape[1]
    in_runs = cells[cells.take(np.searchsorted(cells, cells + d), mode="clip") == cells + d]
    each, runs = (np.bincount(some % d, minlength=1).max() / len(record) for some in (cells, in_runs))
    return float(each) if runs <= FEW else 1.0


def _gaussian(arx: Arx, record: Record) -> bool:
    """Whether the regression's errors are what Gaussian noise, or none, would give."""
    whitening = Whitening(arx.whitener, arx.windows.width)
    return arx.exact or not spikes.unruly(spikes.squared_sizes(whitening, record), record.outputs)


def _with_tails(found: Study, mending: Mending) -> Study:
    through, filled, residuals = found.feedthrough or not found.feedback, mending.filled, mending.residuals
    if through != mending.through or found.windows.lags > mending.lags:
        residuals = Residuals(whitening_of(found.windows, through), filled)
    sizes = residuals.sizes()
    if not heavy_tailed(seen := sizes[residuals.whole], filled.outputs):
        return found

    def trimmed() -> Windows | None:
        # At most a fifth of the windows go.
        huge = max(spikes.quantile(seen, 1 - 0.2 / (found.windows.lags + 1)), 25 * spikes.quantile(seen, 0.5))
        windows = summarise(
            filled, found.windows.lags, np.append(np.zeros(len(filled) - len(sizes), bool), sizes > huge)
        )
        return windows if windows.count > 2 * len(windows.R) else None

    return replace(found, heavy=True, trimmed=Lazy(trimmed))


def _with(found: Study, record: Record, filled: Record) -> Study:
    """The study with its samples, keeping the regression that it has already worked out."""
    whole = replace(found, record=record, filled=filled)
    vars(whole)["arx"] = found.arx
    return whole


def _grown(windows: Windows, record: Record, order: int | None, may_grow: bool) -> Windows:
    """The summary, with more lags if the regression wants all that it was given."""
    lags = windows.lags
    if (
        may_grow
        and best_lags(windows, penalty=2) >= 0.9 * lags
        and (more := usable_lags(record, order, 3 * lags)) > lags
    ):
        return summarise(record, more)
    return windows


def _without_outages(record: Record, lags: int) -> Array:
    """A mask of the rows to keep. A long gap in an input, or in all outputs, is better made a break."""
    kept = np.ones(len(record), bool)
    if record.gappy:
        for lost, long in (any_in_row(np.isnan(record.u)), 10), (~any_in_row(~np.isnan(record.y)), 2 * lags):
            gaps = runs(lost)
            gaps = gaps[gaps[:, 1] - gaps[:, 0] > long]
            if len(gaps) <= max(2, (~lost).sum() / lags):  # else they are a slow sensor's rhythm
                for start, stop in gaps:
                    kept[start:stop] = False
    return kept
