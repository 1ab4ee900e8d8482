"""The distribution of some responses, given the values of others.

A response's *place* is its probability under its own margin, as log-odds. The copula gives the law of the
places, and the margins turn places into values.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise, product

import numpy as np
from scipy import special

from copmodels.copulas import Copula, Independence
from copmodels.copulas.base import Box
from copmodels.engine.predictor import laid_out
from copmodels.margins import Margin
from copmodels.margins.places import EVERYWHERE, Places, gaps_between, point_masses
from copmodels.numerics.branches import quiet, select
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import Rule, blockwise, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.predict.given import Conditions
from copmodels.predict.quantity import cut
from copmodels.predict.scenario import Distribution, Joint, among

OfPlace = Callable[..., Floats]
"""A function of a place and then of some parameters, such as a margin's quantile function."""
# A sum over counts stops at this tail probability. Past this count, an integral takes its place.
NEGLIGIBLE_TAIL, LARGEST_COUNT = 1e-12, 200
# It goes on without the rows that are done once no more than this share are left.
OPEN_SHARE = 0.6
# A row whose nodes miss the probability of its conditions by more than this share takes the finer rule.
MISSED, FINE_RULE = 1e-6, tanh_sinh(1 / 32, 3.6)


def _ratio(copula: Distribution[Copula], points: Sequence[Floats], boxes: Box, limits: Box) -> Floats:
    """Return the probability of `limits`, given the first responses at `points` and the next in `boxes`."""
    joint = copula.family.box(points, [*boxes, *limits], *copula.params)
    if not boxes:
        return joint
    known, params = among(copula, range(len(points) + len(boxes)))
    return np.minimum(joint / known.box(points, boxes, *params), 1.0)


def _unpacked(
    flat: Sequence[np.ndarray], copula: Distribution[Copula], points: int, boxes: int
) -> tuple[Distribution[Copula], Sequence[np.ndarray], Box, Sequence[np.ndarray]]:
    """Undo `_packed`, given the numbers of points and boxes."""
    of_points, of_ends, of_params = laid_out([points, 2 * boxes, len(copula.params)])
    there, ends = Distribution(copula.family, flat[of_params]), flat[of_ends]
    return there, flat[of_points], list(zip(ends[::2], ends[1::2])), flat[of_params.stop :]


def _packed(copula: Distribution[Copula], points: Sequence[Floats], boxes: Box) -> list[Floats]:
    """Return whatever varies by row as a flat list, which quadrature and root finding can cut up."""
    return [*points, *(end for box in boxes for end in box), *copula.params]


def _weighted_nodes(
    copula: Distribution[Copula], points: Sequence[Floats], boxes: Box, within: Places | None, rule: Rule
) -> tuple[Floats, Floats]:
    """Return places of the last response, and their probabilities together with `boxes`, given `points`.

    The places follow its law given the points alone, and the chance of the boxes at each is a weight. That
    needs no root finding.
    """
    count, last = len(points), len(points) + len(boxes)
    alone = among(copula, [*range(count), last]) if points else copula
    x: Floats = rule.nodes
    weights: Floats = rule.weights
    if within is not None:
        ends = within
        if points:
            low, high = (special.logit(_ratio(alone, points, [], [(-np.inf, end)])) for end in within)
            ends = low, high
        levels = Span.between(*np.broadcast_arrays(*ends))
        x, weights = levels.at(x), weights * np.exp(levels.log_probability())
    if points:
        x = alone.family.conditional_quantile(points, x, *alone.params)
    if boxes:
        family, params = among(copula, [*range(count), last, *range(count, last)])
        weights = weights * family.box([*points, x], boxes, *params)
    return x, weights


def _mean_at_points(
    function: OfPlace, extra: Sequence[Floats], rule: Rule, copula: Distribution[Copula], points: list[Floats]
) -> Floats:
    """Return the mean of a function of the last response's place, given the others'."""
    places, weights = copula.family.nodes_given(len(points), rule)

    def block(*flat: np.ndarray) -> np.ndarray:
        there, given, _, rest = _unpacked([column[:, None] for column in flat], copula, len(points), 0)
        return np.sum(function(places(given, *there.params), *rest) * weights, axis=-1) / weights.sum()

    return blockwise(block, *_packed(copula, points, []), *extra, size=32768 // weights.size)


def _mean_within(
    function: OfPlace,
    extra: Sequence[Floats],
    within: Places | None,
    rule: Rule,
    copula: Distribution[Copula],
    points: list[Floats],
    boxes: Box,
) -> Floats:
    """Return the mean of a function of the last response's place, taking it as zero unless `within`."""
    if points and not boxes and within is None:
        return _mean_at_points(function, extra, rule, copula, points)
    known = among(copula, range(len(points) + len(boxes))) if boxes else copula
    chance = known.family.box(points, boxes, *known.params) if boxes else 1.0
    share = 1.0 if within is None else _ratio(copula, points, boxes, [within])

    def block(rule: Rule, *flat: np.ndarray) -> np.ndarray:
        there, its_points, its_boxes, rest = _unpacked(
            [column[:, None] for column in flat[1:]], copula, len(points), len(boxes)
        )
        limits = None if within is None else (rest[0], rest[1])
        x, weights = _weighted_nodes(there, its_points, its_boxes, limits, rule)
        total = np.sum(weights, axis=-1)
        means = np.sum(np.where(weights == 0, 0.0, function(x, *rest[2:]) * weights), axis=-1) / total
        is_rough = np.broadcast_to(np.abs(total / flat[0] - 1) > MISSED, max(map(len, flat)))
        if boxes and rule is not FINE_RULE and is_rough.any():
            means = np.array(np.broadcast_to(means, len(is_rough)))
            means[is_rough] = block(FINE_RULE, *(a if len(a) == 1 else a[is_rough] for a in flat))
        return means

    flat = [chance * share, *_packed(copula, points, boxes), *(within or EVERYWHERE), *extra]
    means = blockwise(partial(block, rule), *flat, size=32768 // rule.nodes.size)
    return np.where(share < np.finfo(float).eps, 0.0, share * means)


class Conditioning:
    """The law of the places of the `targets`, given the `spans` of other responses."""

    rule = tanh_sinh(1 / 4, 2.75)

    def __init__(
        self, copula: Distribution[Copula], spans: Mapping[int, Span], targets: Sequence[int]
    ) -> None:
        self.copula, self.spans, self.targets = copula, spans, list(targets)

    @classmethod
    def on(cls, joint: Joint, conditions: Conditions, targets: Sequence[int], rows: slice) -> "Conditioning":
        """Condition on the values of some responses and on events of others, in a run of rows."""
        spans = {}
        for j in conditions.responses:
            margin, params = joint.margins[j]
            if j in conditions.known:
                spans[j] = margin.span(cut(conditions.known[j], rows), *params)
                continue
            ends = [
                margin.log_odds_anywhere(cut(limits[j], rows), *params) if j in limits else open_end
                for limits, open_end in zip((conditions.above, conditions.below), EVERYWHERE)
            ]
            spans[j] = Span.between(*np.broadcast_arrays(*ends))
        return cls(joint.copula, spans, targets)

    def _by_case(self, function: Callable[[Distribution[Copula], list[Floats], Box], Floats]) -> Floats:
        """Combine ``function(copula, points, boxes)`` over the ways in which rows are known."""
        spans = self.spans
        options = [[flag for flag in (True, False) if np.any(span.exact == flag)] for span in spans.values()]
        result: Floats = np.nan
        for flags in product(*options):
            exact = [j for j, flag in zip(spans, flags) if flag]
            coarse = [j for j in spans if j not in exact]
            kept = [*exact, *coarse, *self.targets]
            copula = among(self.copula, kept) if len(kept) > 1 else self.copula
            value = function(copula, [spans[j].upper for j in exact], [spans[j].limits() for j in coarse])
            matches = [span.exact == flag for span, flag in zip(spans.values(), flags)]
            result = np.where(np.all(np.broadcast_arrays(True, *matches), axis=0), value, result)
        return result

    def probability(self, limits: Box) -> Floats:
        """Return the probability that the targets' places lie within limits."""
        return self._by_case(lambda copula, points, boxes: _ratio(copula, points, boxes, limits))

    @cached_property
    def likelihood(self) -> Floats:
        """The copula's density at the points, times the probability of the intervals given those."""

        def case(copula: Distribution[Copula], points: list[Floats], boxes: Box) -> Floats:
            found: Floats = 1.0
            if len(points) > 1:
                family, params = among(copula, range(len(points)))
                found = np.exp(family.log_density(points, *params))
            if not boxes:
                return found
            family, params = among(copula, range(len(points) + len(boxes)))
            return found * family.box(points, boxes, *params)

        return self._by_case(case)

    def above(self, x: Floats) -> Floats:
        """Return the probability that the one target's place is above `x`, as exactly as a sum needs it."""
        if len(self.spans) > 1 or any(np.any(span.exact) for span in self.spans.values()):
            return self.probability([(x, np.inf)])
        # A small rectangle takes an integral, and so the larger side stands for it.
        is_low = x < 0
        side = np.where(is_low, x, -np.inf), np.where(is_low, np.inf, x)
        larger = self._by_case(lambda copula, _, boxes: copula.family.box([], [*boxes, side], *copula.params))
        return (
            np.minimum(np.where(is_low, larger, self.likelihood - larger), special.expit(-x))
            / self.likelihood
        )

    def at_level(self, function: OfPlace, level: float, *extra: Floats) -> Floats:
        """Return ``function(place, *extra)`` where the one target is at a quantile, given as log-odds."""

        def case(copula: Distribution[Copula], points: list[Floats], boxes: Box) -> Floats:
            def odds(x: np.ndarray, *flat: np.ndarray) -> np.ndarray:
                there, its_points, its_boxes, _ = _unpacked(flat, copula, len(points), len(boxes))
                return special.logit(_ratio(there, its_points, its_boxes, [(-np.inf, x)]))

            if boxes:
                return function(invert(odds, level, *_packed(copula, points, boxes)), *extra)
            return function(copula.family.conditional_quantile(points, level, *copula.params), *extra)

        return self._by_case(case)

    def expectation(self, function: OfPlace, *extra: Floats) -> Floats:
        """Return the mean of ``function(place, *extra)``, which gets a column for each node of a rule."""
        return self._by_case(partial(_mean_within, function, extra, None, self.rule))

    def expectation_within(self, function: OfPlace, within: Places, *extra: Floats) -> Floats:
        """Return the part of `expectation` that comes from the places `within` some limits."""
        return self._by_case(partial(_mean_within, function, extra, within, self.rule))


def likelihood(joint: Joint, conditions: Conditions, rows: slice) -> Floats:
    """Return the probability of some conditions, which is a density in the values that have none."""
    law = Conditioning.on(joint, conditions, [], rows)
    found = law.likelihood
    for j, values in conditions.known.items():
        if np.any(exact := law.spans[j].exact):
            margin, params = joint.margins[j]
            found = found * np.where(exact, np.exp(margin.log_density(cut(values, rows), *params)), 1.0)
    return found


class Conditional:
    """One response's distribution in each row.

    Parameters
    ----------
    margin : Distribution
    given : Conditioning, optional
        The law of its place, if that is not uniform.
    scores : ndarray, optional
        The number that each code of a discrete response stands for.
    """

    def __init__(
        self,
        margin: Distribution[Margin],
        given: Conditioning | None = None,
        scores: np.ndarray | None = None,
    ) -> None:
        self.margin, self.params = margin
        self.given, self.scores = given, scores

    @quiet
    def quantile(self, q: float) -> Floats:
        """Return the quantile at level `q`."""
        if self.given is None:
            return self.margin.value_at(special.logit(q), *self.params)
        return self.given.at_level(self.margin.value_at, special.logit(q), *self.params)

    @property
    def law(self) -> Conditioning:
        """The law of its place."""
        return self.given or Conditioning(Distribution(Independence(), []), {}, [0])

    def _expectation(self, function: OfPlace, masses: Sequence[tuple[float, Places]]) -> Floats:
        """Return the mean of ``function(value, *params)``, integrating between the values that have mass."""

        def of_place(x: np.ndarray, *params: np.ndarray) -> Floats:
            return function(self.margin.value_at(x, *params), *params)

        law, params = self.law, self.params
        if not masses:
            return law.expectation(of_place, *params)
        gaps = gaps_between([places for _, places in masses])
        return sum(law.expectation_within(of_place, gap, *params) for gap in gaps) + sum(
            function(y, *params) * law.probability([places]) for y, places in masses
        )

    @property
    def _masses(self) -> list[tuple[float, Places]]:
        return list(point_masses(self.margin, self.params).items())

    @quiet
    def mean(self) -> Floats:
        """Return the mean."""
        if self.given is None or self.margin.support.discrete:
            return self._moments()[0]
        return self._expectation(lambda y, *params: y, self._masses)

    @quiet
    def censored_mean(self, floor: float, ceiling: float) -> Floats:
        """Return the mean once values past a limit are recorded at that limit."""
        low, high = (self.margin.log_odds_anywhere(np.array(end), *self.params) for end in (floor, ceiling))
        masses = [(floor, (-np.inf, low)), (ceiling, (high, np.inf))]
        return self._expectation(lambda y, *params: y, [mass for mass in masses if np.isfinite(mass[0])])

    @quiet
    def variance(self) -> Floats:
        """Return the variance."""
        if self.given is None or self.margin.support.discrete:
            return self._moments()[1]

        def from_median(power: int, y: np.ndarray, *params: np.ndarray) -> np.ndarray:
            return (y - self.margin.value_at(np.zeros(1), *params)) ** power

        first, second = (self._expectation(partial(from_median, power), self._masses) for power in (1, 2))
        return np.maximum(second - first**2, 0.0)

    @quiet
    def chance(self, code: int) -> Floats:
        """Return the probability of one value of a discrete response."""
        ends = [self.margin.log_odds_anywhere(np.array(code - back), *self.params) for back in (1.0, 0.0)]
        return self.law.probability([(ends[0], ends[1])])

    def _above(self, k: int) -> Floats:
        x = self.margin.log_odds_anywhere(np.array(float(k)), *self.params)
        return special.expit(-x) if self.given is None else self.given.above(x)

    def _where(self, mask: np.ndarray) -> "Conditional":
        """Return the distribution in the entries of a mask, laid flat."""

        def picked(array: Floats) -> Floats:
            return np.reshape(array, 1) if np.size(array) == 1 else select(mask, array)

        given = self.given
        if given is not None:
            copula = Distribution(given.copula.family, [*map(picked, given.copula.params)])  # type: ignore[list-item]
            given = Conditioning(
                copula, {j: span.indexed(picked) for j, span in given.spans.items()}, given.targets
            )
        return Conditional(Distribution(self.margin, [*map(picked, self.params)]), given)  # type: ignore[list-item]

    def _integrals_of_tails(self, start: int) -> np.ndarray:
        """Return `_sums_of_tails` of counts so large that each may be spread over its unit interval."""
        margin, params = self.margin, self.params

        def excess(power: int, x: np.ndarray, *params: np.ndarray) -> np.ndarray:
            y = margin.value_at(x, *params)
            low, high = margin.span(y, *params).limits()
            spread = y + np.nan_to_num(np.clip((x - low) / (high - low), 0, 1) - 0.5)
            # Spreading adds a twelfth to the mean square.
            return spread**power - start**power - (power == 2) / 12

        beyond = margin.log_odds_anywhere(np.array(float(start)), *params), np.inf
        return np.array([self.law.expectation_within(partial(excess, k), beyond, *params) for k in (1, 2)])

    def _sums_of_tails(self, start: int) -> np.ndarray:
        """Return the parts of a count's mean and mean square that come from P(Y > k), for k from `start`."""
        if start == LARGEST_COUNT:
            return self._integrals_of_tails(start)
        if not start and np.all(self._above(LARGEST_COUNT - 1) > 1 - NEGLIGIBLE_TAIL):
            return (self._integrals_of_tails(LARGEST_COUNT).T + [LARGEST_COUNT, LARGEST_COUNT**2]).T
        mean: Floats = 0.0
        square: Floats = 0.0
        for k in range(start, LARGEST_COUNT):
            tail = np.atleast_1d(self._above(k))
            mean, square, is_open = mean + tail, square + (2 * k + 1) * tail, tail > NEGLIGIBLE_TAIL
            if np.count_nonzero(is_open) <= OPEN_SHARE * is_open.size:
                break
        sums = np.array([mean, square])
        if is_open.any():
            sums[:, is_open] += self._where(is_open)._sums_of_tails(k + 1).reshape(2, -1)
        return sums

    def _moments(self) -> tuple[Floats, Floats]:
        """Return the margin's own mean and variance, or those that sums of P(Y > k) give."""
        if self.given is None and self.scores is None:
            return self.margin.moments(*self.params)
        if self.scores is None:
            mean, square = self._sums_of_tails(0)
            return mean, square - mean**2
        mean, square = self.scores[0], self.scores[0] ** 2
        for k, (value, following) in enumerate(pairwise(self.scores)):
            tail = self._above(k)
            mean, square = mean + (following - value) * tail, square + (following**2 - value**2) * tail
        return mean, square - mean**2
