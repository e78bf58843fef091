"""Where the search may go from an explanation: fresh starts, and forms with one part more or less."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.spikes import resolution
from statefit.cleaning.step_tests import moves_seldom, seen_at_rest, sudden_moves
from statefit.numerics.correlation import period_of
from statefit.structures.cycles.finding import find_cycles
from statefit.structures.cycles.regression import Rows, frequencies, steady_part
from statefit.structures.disturbances.finding import Onsets, best_tone
from statefit.structures.disturbances.noise import FIRST_ORDER, Noise
from statefit.structures.process.explanation import Explanation, Load
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.path import MOST_LAGS, Path, other_paths, with_ring
from statefit.structures.process.search.scan import SHAPES, Scan
from statefit.structures.process.search.wishes import Wishes

MOST_STEPS, MOST_TONES = 6, 4  # for one output; more are better told as wander, or as coloured noise
_CELLS = 4_000_000  # rows times harmonics: their regressors then take a few hundred megabytes
_OWN = 0.1  # the share of an input's variance that must lie off the cycles
_RINGS = 0.15  # the damping below which a pair can pass for a tone
_ABRUPT = 3.0  # times a large step between two errors, or the sensor's own step
_CYCLES = 1.5, 5  # the fewest that a tone makes in the record; and where the input seldom moves


class Move(NamedTuple):
    """input: the one whose path has changed, -1 if none has, or None if all have."""

    plant: Explanation
    input: int | None = -1


class Moves:
    def __init__(self, objective: OutputObjective, scans: list[Scan], wishes: Wishes) -> None:
        self.objective, self.scans, self.wishes = objective, scans, wishes

    def on(self, objective: OutputObjective) -> Moves:
        """For another signal of the same test."""
        other = Moves(objective, self.scans, self.wishes)
        other.rare = self.rare
        return other

    @cached_property
    def rare(self) -> dict[int, Array]:
        """The rows at which each input moves, for those that move only a few times."""
        inputs = {j: self.objective.u[j] for j in self.wishes.inputs}
        return {j: sudden_moves(u) for j, u in inputs.items() if moves_seldom(u)}

    @cached_property
    def _seen_at_rest(self) -> bool:
        objective = self.objective
        y, inputs = np.where(objective.read, objective.y, np.nan), objective.u[list(self.wishes.inputs)]
        return not self.wishes.moving and seen_at_rest(y, inputs, objective.edges)

    def allows(self, plant: Explanation) -> bool:
        """A start in motion would only steal from a plant that was seen at rest. An integrator may be off balance."""
        if plant.mimics_integrator(self.objective.span):
            return False
        alone = len(self.objective.lengths) == len(self.wishes.inputs) == 1
        off_balance = alone and any(path.integrates and not path.zeros for path in plant.paths)
        # A level start shows no rest within the dead time. Moves that are repeated leave nothing to steal.
        stepped = plant.late and all(len(rows) > 1 for rows in self.rare.values())
        return not (plant.moving and self._seen_at_rest) or off_balance or stepped

    def _left(self, errors: OutputErrors, j: int | None = None) -> Array:
        """The noise, with one path's part put back, and NaN where nothing was read."""
        objective, places = self.objective, (errors.rows.responses, errors.rows.starts)
        left = objective.rest(errors) + sum(objective.part(errors, place[j]) for place in places if j in place)
        return np.where(objective.read, left, np.nan)

    def started(self, plant: Explanation) -> Explanation:
        """With the start that a new path should be tried with: the freest, unless that could steal its response."""
        integrates = any(path.integrates for path in plant.paths)  # its first input need not balance it
        if self.wishes.moving is False or not (
            self.wishes.moving or integrates or len(self.rare) < len(self.wishes.inputs)
        ):
            return plant
        moving = plant._replace(moving=True, blind=self._blind(plant), late=False)
        return moving if self.allows(moving) else plant._replace(moving=False, blind=0)

    def swapped(self, plant: Explanation) -> Iterator[Explanation]:
        """Two inputs that each step once may have each other's responses, if both come after both steps."""
        steps = {j: int(rows[0]) for j, rows in self.rare.items() if len(rows) == 1 and j not in self.wishes.dead}
        for a, b in combinations([path for path in plant.paths if path.input in steps and not plant.loads], 2):
            later = steps[b.input] - steps[a.input]
            if a.dead - later > -1 and b.dead + later > -1:
                a, b = (
                    a._replace(input=b.input, dead=max(a.dead - later, 0.0)),
                    b._replace(input=a.input, dead=max(b.dead + later, 0.0)),
                )
                yield plant.with_path(a.input, a).with_path(b.input, b)

    def resighted(self, plant: Explanation) -> Explanation:
        """With as many blind rows as its dead times now call for."""
        outgrown = plant.blind and any(path.dead > plant.blind for path in plant.paths)
        return plant._replace(blind=self._blind(plant)) if outgrown else plant

    def _blind(self, plant: Explanation) -> int:
        rows = math.ceil(1.1 * max((path.dead for path in plant.paths), default=0)) + 1
        return rows if 8 * rows < self.objective.span else 0

    def scanned(self, errors: OutputErrors, j: int, disturbed: bool) -> Iterator[Move]:
        """Fresh starts for one path, as if the noise were white and as if it drifted."""
        wishes, y = self.wishes, self._left(errors, j)
        shapes = SHAPES[:1] if wishes.lags == 1 and not wishes.integrates else SHAPES
        for drifting in False, True:
            found = self.scans[j].best(y, shapes, drifting, wishes.dead.get(j))
            for path in dict.fromkeys(wishes.conformed(path) for _, path in [*found[:1], *sorted(found)[:2]]):
                start = self.started(errors.plant.with_path(j, path)._replace(noise=Noise()))
                yield Move(self.coloured(self.objective.errors(start)) if drifting and disturbed else start, j)

    def coloured(self, errors: OutputErrors) -> Explanation:
        """With the first-order noise, of a rough grid, that whitens what is left best."""
        rest, plant, objective = self.objective.rest(errors)[None], errors.plant, self.objective

        def cost(noise: Noise) -> float:
            e = objective.whitened(rest.copy(), plant, noise)[0]
            return errors.count * math.log(e @ e + 1e-300) + objective.log_det(noise, plant)

        return plant._replace(noise=min(FIRST_ORDER, key=cost))

    def _ringing(self, errors: OutputErrors, path: Path) -> Iterator[Path]:
        if self.wishes.lags in (None, MOST_LAGS):
            found = self.scans[path.input].best(self._left(errors), ("ring",), bool(errors.plant.noise.ma), path.dead)
            yield from (ringing for _, ring in found if (ringing := with_ring(path, ring)))

    def reshapings(self, plant: Explanation, errors: OutputErrors | None = None) -> Iterator[Move]:
        """With one part more or less in a path; and given the `errors`, with the resonance that they show."""
        for path in plant.paths:
            j, shapes = path.input, other_paths(path, self.objective.span, bool(self.wishes.integrators))
            for one in chain(shapes, self._ringing(errors, path) if errors else ()):
                yield Move(plant.with_path(j, one._replace(dead=self.wishes.dead.get(j, one.dead))), j)

    def near(self, errors: OutputErrors, price: float | None) -> Iterator[Move]:
        """One part more or less. `price` is that of a disturbance's parameter, or None if they are barred."""
        plant = errors.plant
        yield from self.reshapings(plant, errors)
        yield from (Move(plant.with_path(path.input, None), path.input) for path in plant.paths)
        if plant.paths:
            starts = (False, 0, False), (True, 0, False), (True, 0, True), (True, self._blind(plant), False)
            others = dict.fromkeys(
                plant._replace(moving=moving, blind=blind, late=late) for moving, blind, late in starts
            )
            yield from (Move(other) for other in others if other != plant)
        for shared in dict.fromkeys(other.tied() for other in self._sharing(plant)):
            yield Move(shared, None)
        if price is None:
            return
        for path in (path for path in plant.paths if path.damping < _RINGS and len(plant.tones) < MOST_TONES):
            size, real = abs(path.lags[path.lags.imag > 0][0]), path.lags[path.lags.imag == 0]
            if 2 * np.pi * size * _CYCLES[0] < self.objective.span:  # a pair that hardly decays may be a tone
                calm = Path.of(path.input, path.dead, [*real, size], len(real), path.integrates)
                toned = plant._replace(tones=(*plant.tones, float(1 / size)), noise=Noise())
                yield Move(toned.with_path(path.input, calm), path.input)
                yield from self.scanned(self.objective.errors(toned.with_path(path.input, None)), path.input, False)
        for name in "tones", "jumps", "loads":
            items = getattr(plant, name)
            yield from (Move(plant._replace(**{name: items[:k] + items[k + 1 :]})) for k in range(len(items)))
        yield from map(Move, [*self.more(errors, price), *self._trending(errors, price)])
        yield from (Move(plant._replace(noise=noise)) for noise in plant.noise.neighbours())
        if plant.noise.order != 1:
            yield Move(self.coloured(errors))
        if plant.noise.ma:  # which may be standing in for a slow tone
            rest = self.objective.rest(errors) * self.objective.unblind(plant.blind)[0]
            for toned in self._toned(plant, rest, 0.3 * (rest @ rest)):
                yield from (Move(toned), Move(toned._replace(noise=Noise())))

    def _trending(self, errors: OutputErrors, price: float) -> Iterator[Explanation]:
        """Without its trend; or with one, in place of the wander, integrator or slow lag that may stand in for it."""
        plant, objective = errors.plant, self.objective
        if plant.trends or len(objective.lengths) > 1:  # experiments may be any time apart
            yield from [plant._replace(trends=False)] * plant.trends
            return
        ramp = objective.whitened(objective.times[None].copy(), plant)[0]
        ramp -= (errors.basis[:-1] @ ramp) @ errors.basis[:-1]
        trending = plant._replace(trends=True)
        if (ramp @ errors.e) ** 2 > 0.5 * price * errors.variance * (ramp @ ramp):
            yield from dict.fromkeys([trending, trending._replace(noise=Noise())])
        for path in plant.paths:
            if path.order > 1 and (
                path.integrates or (path.lags[0].imag == 0 and 4 * abs(path.lags[0]) > objective.span)
            ):
                quick = Path.of(path.input, path.dead, path.lags[not path.integrates :], max(path.zeros - 1, 0))
                yield trending.with_path(path.input, quick)
                yield trending.with_path(path.input, quick)._replace(moving=False, blind=0, late=False)

    def _sharing(self, plant: Explanation) -> Iterator[Explanation]:
        """With the slowest lag shared, or no longer."""
        if plant.shared:
            yield plant._replace(shared=False)
            return
        noise = plant.noise.with_lag(self.objective.span / 8) if plant.noise.wanders else plant.noise
        slow = (
            Path.of(p.input, p.dead, [self.objective.span / 8, *p.lags], p.zeros)
            if p.integrates and len(p.times) < MOST_LAGS
            else p
            for p in plant.paths
        )
        if len((other := plant._replace(paths=tuple(slow), shared=True, noise=noise)).sharers) > 1:
            yield other

    def far(self, errors: OutputErrors, disturbed: bool) -> Iterator[Move]:
        """Other paths altogether, and the neighbouring ones at other dead times."""
        plant = errors.plant
        for j in self.wishes.inputs:
            yield from self.scanned(errors, j, disturbed)
            for order in (order for order in (2, MOST_LAGS) if self.wishes.lags in (None, order)):
                path = self.wishes.conformed(self.scans[j].rational(self._left(errors, j), order))
                yield Move(self.started(plant.with_path(j, path)._replace(noise=Noise(), shared=False)), j)
        for path in (path for path in plant.paths if path.input not in self.wishes.dead):
            scan, y = self.scans[path.input], self._left(errors, path.input)
            for shape in (
                path,
                *other_paths(path, self.objective.span, bool(self.wishes.integrators)),
                *self._ringing(errors, path),
            ):
                if abs((dead := scan.dead_time(y, shape, bool(plant.noise.ma))) - shape.dead) > 1.5 * scan.size:
                    yield Move(self.started(plant.with_path(path.input, shape._replace(dead=dead))), path.input)

    def cyclic(self, errors: OutputErrors) -> Explanation | None:
        """With cycles and their harmonics in place of the tones, if what the paths leave has more than those."""
        plant, objective, rows = errors.plant, self.objective, errors.rows
        # Where an input repeats, so does a path's misfit. With few repeats, every frequency is near a harmonic.
        periods = [] if self.wishes.cycles else [p for j in self.wishes.inputs if (p := period_of(objective.u[j]))]
        if objective.uneven or any(_CYCLES[1] * period > len(objective.y) for period in periods):
            return None
        left = self._left(errors) + sum(objective.part(errors, at) for at in (rows.tones, rows.jumps, *rows.loads))
        slowest = _CYCLES[any(path.input in self.rare for path in plant.paths)] / len(left)
        found = find_cycles([Rows.of(left)], list(self.wishes.cycles), self.wishes.other_cycles)[0]
        cycles = [cycle for cycle in found if cycle.named or cycle.frequency > slowest]
        for period in periods:
            cycles = [cycle for cycle in cycles if abs(math.remainder(cycle.frequency, 1 / period)) > 1 / len(left)]
        if not any(len(cycle.harmonics) + cycle.named > 1 for cycle in cycles) and len(cycles) <= MOST_TONES:
            return None
        frequency = frequencies(cycles, len(left))
        largest = np.argsort(-steady_part(left, frequency).sizes)[: max(_CELLS // len(left), MOST_TONES)]
        # Under an input that repeats with them, the cycles are a path's misfit, and could steal its whole response.
        if any(steady_part(u, frequency).rest.var() < _OWN * u.var() for u in objective.u[list(self.wishes.inputs)]):
            return None
        cycles_of = tuple((2 * np.pi * frequency[np.sort(largest)]).tolist())
        return plant._replace(tones=(), jumps=(), loads=(), cycles=cycles_of)

    def _toned(self, plant: Explanation, e: Array, enough: float) -> Iterator[Explanation]:
        tone, gain = best_tone(e, _CYCLES[any(path.input in self.rare for path in plant.paths)])
        if len(plant.tones) < MOST_TONES and gain > enough:
            yield plant._replace(tones=(*plant.tones, tone * len(e) / (self.objective.times[-1] + 1)))

    def more(self, errors: OutputErrors, price: float) -> Iterator[Explanation]:
        """With the tone, the jump and the loads that explain most, where they come near to paying their way.

        The response to a move that is not repeated cannot be told from a step or a slow tone at the same time, so
        those are barred, but for a jump too abrupt to be a response.
        """
        plant, objective, count = errors.plant, self.objective, len(errors.e)
        enough, allowed = 1.5 * price * errors.variance, objective.positions > plant.blind + 2
        yield from self._toned(plant, errors.e, 2 * enough)
        allowed[-3:] = False
        if len(plant.jumps) + len(plant.loads) >= MOST_STEPS or not allowed.any():
            return
        abrupt = np.zeros(count, bool)
        if barred := [(move, int(path.settling)) for path in plant.paths for move in self.rare.get(path.input, ())]:
            read = np.flatnonzero(objective.read)
            steps = abs(np.diff(objective.rest(errors)[read]))
            abrupt[read[1:]] = (
                steps > _ABRUPT * max(np.quantile(steps, 0.9), resolution(objective.y[read, None])[0])
            ) & allowed[read[1:]]
        for move, settling in barred:
            allowed[max(move - settling // 4, 0) : move + settling + 2] = False
        onsets = Onsets(errors.e, errors.basis[:-1], objective.unblind(plant.blind)[0])
        row, gain = onsets.best(plant.noise.inverse(np.ones(count)), allowed | abrupt)
        if gain > enough:
            yield plant._replace(jumps=(*plant.jumps, row))
        for path in plant.paths:
            shapes = objective.step(path, 0.0, np.empty((path.zeros + 1, count)))
            shapes[0] -= shapes[0, 0]
            weights = errors.coefficients[0, errors.rows.responses[path.input]]
            shape = weights @ shapes if weights.any() else shapes[0]
            # So early, a load is only the start in other words.
            row, gain = onsets.best(plant.noise.inverse(shape), allowed & (objective.positions > 1.1 * path.dead + 2))
            if gain > enough:
                yield plant._replace(loads=(*plant.loads, Load(float(objective.times[row]), path.input)))
