"""The distribution of some responses, given the values of others.

A response's *place* is its probability under its own margin, as log-odds. The copula gives the law of the
places, and the margins turn places into values.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, product

import numpy as np
from scipy import special

from copmodels.copulas import Copula
from copmodels.copulas.base import Box
from copmodels.engine.predictor import laid_out
from copmodels.margins import Margin
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.predict.given import Known
from copmodels.predict.quantity import cut
from copmodels.predict.scenario import Distribution, Joint, among

OfPlace = Callable[..., Floats]
"""A function of a place and then of some parameters, such as a margin's quantile function."""
# A sum over counts stops at this tail probability, or this count.
NEGLIGIBLE_TAIL, LARGEST_COUNT = 1e-12, 10**6


def _ratio(copula: Distribution[Copula], points: Sequence[Floats], boxes: Box, limits: Box) -> Floats:
    """Return the probability of `limits`, given the first responses at `points` and the next in `boxes`."""
    joint = copula.family.box(points, [*boxes, *limits], *copula.params)
    if not boxes:
        return joint
    known, params = among(copula, range(len(points) + len(boxes)))
    return np.minimum(joint / known.box(points, boxes, *params), 1.0)


class Conditioning:
    """The law of the places of the `targets`, given the `spans` of other responses."""

    rule = tanh_sinh(1 / 4, 2.75)

    def __init__(
        self, copula: Distribution[Copula], spans: Mapping[int, Span], targets: Sequence[int]
    ) -> None:
        self.copula, self.spans, self.targets = copula, spans, list(targets)

    @classmethod
    def on(cls, joint: Joint, known: Known, targets: Sequence[int], rows: slice) -> "Conditioning":
        """Condition on the values of some responses, in a run of rows."""
        spans = {
            j: joint.margins[j].family.span(cut(y, rows), *joint.margins[j].params) for j, y in known.items()
        }
        return cls(joint.copula, spans, targets)

    def _by_case(self, function: Callable[[Distribution[Copula], list[Floats], Box], Floats]) -> Floats:
        """Combine ``function(copula, points, boxes)`` over the ways in which rows are known."""
        spans = self.spans
        options = [[flag for flag in (True, False) if np.any(span.exact == flag)] for span in spans.values()]
        result: Floats = np.nan
        for flags in product(*options):
            exact = [j for j, flag in zip(spans, flags) if flag]
            coarse = [j for j in spans if j not in exact]
            copula = among(self.copula, [*exact, *coarse, *self.targets])
            value = function(copula, [spans[j].upper for j in exact], [spans[j].limits() for j in coarse])
            matches = [span.exact == flag for span, flag in zip(spans.values(), flags)]
            result = np.where(np.all(np.broadcast_arrays(True, *matches), axis=0), value, result)
        return result

    def probability(self, limits: Box) -> Floats:
        """Return the probability that the targets' places lie within limits."""
        return self._by_case(lambda copula, points, boxes: _ratio(copula, points, boxes, limits))

    def _over_levels(self, function: OfPlace, level: float | None, extra: Sequence[Floats]) -> Floats:
        def case(copula: Distribution[Copula], points: list[Floats], boxes: Box) -> Floats:
            # Whatever varies by row travels as a flat list, which quadrature and root finding can cut up.
            of_points, of_ends, of_params, of_extra = laid_out(
                [len(points), 2 * len(boxes), len(copula.params), len(extra)]
            )

            def odds(x: np.ndarray, *flat: np.ndarray) -> np.ndarray:
                ends, there = flat[of_ends], Distribution(copula.family, flat[of_params])
                return special.logit(
                    _ratio(there, flat[of_points], list(zip(ends[::2], ends[1::2])), [(-np.inf, x)])
                )

            def at(level: Floats, *flat: Floats) -> Floats:
                x: Floats
                if boxes:
                    x = invert(odds, level, *flat[: of_params.stop])
                else:
                    x = copula.family.conditional_quantile(flat[of_points], level, *flat[of_params])
                return function(x, *flat[of_extra])

            flat = [*points, *(end for box in boxes for end in box), *copula.params, *extra]
            return integrate(at, self.rule, *flat) if level is None else at(level, *flat)

        return self._by_case(case)

    def at_level(self, function: OfPlace, level: float, *extra: Floats) -> Floats:
        """Return ``function(place, *extra)`` where the one target is at a quantile, given as log-odds."""
        return self._over_levels(function, level, extra)

    def expectation(self, function: OfPlace, *extra: Floats) -> Floats:
        """Return the mean of ``function(place, *extra)``, which gets a column for each node of `rule`."""
        return self._over_levels(function, None, extra)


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

    @quiet
    def mean(self) -> Floats:
        """Return the mean."""
        if self.given is None or self.margin.support.discrete:
            return self._moments()[0]
        return self.given.expectation(self.margin.value_at, *self.params)

    @quiet
    def variance(self) -> Floats:
        """Return the variance."""
        if self.given is None or self.margin.support.discrete:
            return self._moments()[1]
        weights = self.given.rule.weights

        def square(x: np.ndarray, *params: np.ndarray) -> np.ndarray:
            values = self.margin.value_at(x, *params)
            return (values - (values @ weights)[:, None]) ** 2

        return np.maximum(self.given.expectation(square, *self.params), 0.0)

    def _above(self, k: int) -> Floats:
        x = self.margin.log_odds_anywhere(np.array(float(k)), *self.params)
        return special.expit(-x) if self.given is None else self.given.probability([(x, np.inf)])

    def _moments(self) -> tuple[Floats, Floats]:
        """Return the margin's own mean and variance, or those that sums of P(Y > k) give."""
        if self.given is None and self.scores is None:
            return self.margin.moments(*self.params)
        values = range(LARGEST_COUNT) if self.scores is None else self.scores
        mean, square = values[0], values[0] ** 2
        for k, (value, following) in enumerate(pairwise(values)):
            tail = self._above(k)
            mean, square = mean + (following - value) * tail, square + (following**2 - value**2) * tail
            if self.scores is None and not np.any(tail > NEGLIGIBLE_TAIL):
                break
        return mean, square - mean**2
