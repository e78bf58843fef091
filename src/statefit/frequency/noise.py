"""The noise on a measured response: a variance that is a sum of known shapes, heavy tails, and spoilt lines.

Arrays are (channel, line), where a channel is one pair of an output and an input.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.criteria import penalty

_TAILS = np.array([2.0, 3, 5, 8, 14, 30, 1000])  # the degrees of freedom to choose from; the last is as a Gaussian
_EXACT = 1e-15  # a relative variance that counts as none, so that computed responses do not chase their rounding
_ISOLATED = 9.0  # a spoilt line's squared error over its neighbours'; a resonance between two lines gives less
_MARGIN = 2.5  # between the share of the readings that the parameters use up and that which they could exploit
_MANY = 100  # lines
_NEAR = 1.3  # the ratio of frequencies within which two lines are neighbours
_AGAIN = 3.0  # the cost of a line that is spoilt in a further channel too: no more than a pole's residue there
_DORMANT = 1e-3  # the share of the variance at which an unused shape is kept, so that it can come back


def neighbours(values: Array) -> tuple[Array, Array]:
    """The values at the line before and at the line after. An end takes the line beside it for both."""
    padded = np.concatenate([values[..., 1:2], values, values[..., -2:-1]], axis=-1)
    return padded[..., :-2], padded[..., 2:]


def level(values: Array) -> Array:
    """|H|^2 as the median of three lines, so that no line sets its own weight."""
    power = np.square(abs(values))
    before, after = neighbours(power)
    return np.clip(power, np.minimum(before, after), np.maximum(before, after))


@dataclass(frozen=True, eq=False)
class LineNoise:
    """Complex errors that follow Student's t, with a squared scale of the sum of `amounts` times `shapes`.

    shapes: (channel, shape, line). The first is |H|^2 and the second a floor.
    known: the lines that were measured. spoilt: those among them that are set aside.
    judged: for each line, whether it may be.
    """

    shapes: Array
    amounts: Array
    tails: float
    known: Array
    spoilt: Array
    judged: Array

    @cached_property
    def variance(self) -> Array:
        return (self.amounts[:, None] @ self.shapes)[:, 0] + _EXACT * (self.shapes[:, 0] + 1e-6)

    @cached_property
    def used(self) -> Array:
        return self.known & ~self.spoilt

    @property
    def _penalty(self) -> float:
        """The cost of a spoilt line: a little more than that of the two parameters which would fit it."""
        return 2 * penalty(2 * self.known.size) + 4

    @cached_property
    def _constant(self) -> float:
        lines = np.count_nonzero(self.spoilt.any(axis=0))
        penalties = self._penalty * (lines + (self.tails < _TAILS[-1]) / 2) + _AGAIN * (self.spoilt.sum() - lines)
        return 2 * np.log(self.variance[self.known]).sum() + penalties

    def sizes(self, squares: Array) -> Array:
        """Squared errors as chi-squared with two degrees of freedom; 0 for lines that are not used."""
        return 2 * squares / self.variance * self.used

    def cost(self, squares: Array) -> float:
        """-2 log likelihood of errors with these squared sizes, up to a constant."""
        return float((self.tails + 2) * np.log1p(self.sizes(squares) / self.tails).sum() + self._constant)

    def weights(self, squares: Array) -> Array:
        """What to multiply each error by, for a step of least squares that lowers `cost`."""
        return np.sqrt((self.tails + 2) / (self.tails + self.sizes(squares)) * 2 * self.used / self.variance)

    def screened(self, squares: Array) -> LineNoise:
        """The noise with those lines set aside that cost less so, and that stand far above both neighbours."""
        sizes = 2 * squares / self.variance * self.known
        costly = (self.tails + 2) * np.log1p(sizes / self.tails) > self._penalty
        return replace(self, spoilt=self.judged & costly & (sizes > _ISOLATED * np.maximum(*neighbours(sizes))))

    def fitted(self, squares: Array, share: float, rounds: int = 2) -> LineNoise:
        """The noise after some rounds of expectation-maximisation on these squared errors.

        share: of the readings, that the model's parameters have used up.
        """
        noise = self.screened(squares)
        for _ in range(rounds):
            noise = noise._rescaled(squares)
        return replace(
            noise, tails=_likeliest_tails(noise.sizes(squares)[noise.used & (squares > 0)], noise.tails, share)
        )

    def _rescaled(self, squares: Array) -> LineNoise:
        sizes, inverse = self.sizes(squares), 1 / self.variance
        # A spoilt line counts as one with no error here, since `cost` has its variance but not its error.
        shares = (self.tails + 2) / (self.tails + sizes)
        seen, expected = (self.shapes @ (x * inverse)[..., None] for x in (shares * sizes / 2, shares * self.known))
        least = _DORMANT / (self.shapes * inverse[:, None]).max(axis=2).clip(1e-300)
        return replace(self, amounts=np.maximum(self.amounts * (seen / (expected + 1e-300))[..., 0], least))


def _likeliest_tails(sizes: Array, now: float, share: float) -> float:
    """The best of the present degrees of freedom and those beside them, each with a step in its own scale.

    The likelihood has no bound once a model fits tails / (tails + 2) of the readings exactly, so the tails stay
    well above what would let it.
    """
    if not len(sizes):  # the fit is exact
        return now
    first = int(np.searchsorted(_TAILS[:-1] / (_TAILS[:-1] + 2), _MARGIN * share))
    place, count = max(int(np.searchsorted(_TAILS, now)), first), len(sizes)
    tails = np.unique(np.append(_TAILS[max(place - 1, first) : place + 2], _TAILS[-1]))[:, None]
    sizes = sizes[:: 1 + count // 5000]
    shares = (tails + 2) / (tails + sizes)
    scale = (shares @ sizes / (2 * shares.sum(axis=1)))[:, None] + 1e-300
    costs = ((tails + 2) * np.log1p(sizes / (scale * tails)) + 2 * np.log(scale)).mean(axis=1) * count
    return float(tails[np.argmin(costs + penalty(2 * count) * (tails[:, 0] < _TAILS[-1])), 0])


def roughness(s: Array, values: Array) -> Array:
    """Each line's squared distance from the straight line through its neighbours: its noise, with no model."""
    (low, high), (before, after) = neighbours(s.imag), neighbours(values)
    share = np.divide(s.imag - low, high - low, out=np.zeros(len(s)), where=high > low)
    return np.square(abs(values - before - share * (after - before))) / (1 + share**2 + (1 - share) ** 2)


def first_noise(s: Array, values: Array, known: Array, stated: Array | None) -> LineNoise:
    """The noise that the lines' roughness shows. `stated` is a variance that came with them, up to a factor."""
    power = level(values)
    # Relative errors often grow towards an end of the band, but it takes many lines to tell.
    ends = [power * s.imag[0] / s.imag, power * s.imag**2] * (len(s) >= _MANY)
    shapes = np.stack([power, np.ones_like(power), *ends, *([] if stated is None else [stated])], axis=1)
    rough = roughness(s, values)
    amounts = np.median(rough[:, None] / (shapes + 1e-300), axis=2) / shapes.shape[1] + _EXACT**2
    # An end line that lies far from the next may as well show a pole beyond it.
    judged = np.ones(len(s), bool)
    judged[[0, -1]] = s.imag[[1, -1]] < _NEAR * s.imag[[0, -2]]
    noise = LineNoise(shapes, amounts.clip(max=1e30), 3.0, known, np.zeros_like(known), judged)
    for _ in range(6):
        noise = noise._rescaled(rough)
    # A spoilt line makes its two neighbours rough too, so it is set against the lines beyond them.
    sizes = noise.sizes(rough)
    beyond = np.pad(sizes, [(0, 0), (2, 2)], mode="reflect")
    alone = (sizes > _ISOLATED * np.maximum(beyond[:, :-4], beyond[:, 4:])) & (sizes > np.maximum(*neighbours(sizes)))
    return replace(noise, spoilt=judged & alone & (sizes > noise._penalty))
