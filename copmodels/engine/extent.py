"""How far any smooth value reaches among the coefficients that a likelihood ratio accepts.

Those are the ends of its profile-likelihood interval. Each is found by pulling on the value while the loss of
likelihood pulls back, so nothing needs to be solved for a coefficient, and no step leaves a margin's support.
"""

from collections.abc import Callable, Sequence

import numpy as np

from copmodels.engine.endings import has_converged
from copmodels.engine.matrices import positive_inverse, quadratic_forms
from copmodels.engine.newton import maximise
from copmodels.engine.objective import Evaluation, Objective, no_summands
from copmodels.engine.predictor import laid_out
from copmodels.numerics.branches import quiet

Rise = Callable[[np.ndarray, np.ndarray], Evaluation]
"""Gives, for a batch of coefficients and the searches that they belong to, how far each value has moved.

That is in the direction sought, on a scale that starts in standard errors and grows ever more slowly.
"""
# A search is done once the root of its loss is within this share of the one wanted.
CLOSE = 2e-3
# It starts from the end that a quadratic likelihood would have, if the loss there is within this share.
NEARLY_QUADRATIC = 0.3
MOST_ROUNDS, MOST_ITERATIONS, TOLERANCE = 14, 40, 1e-6


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None, :]


class SideBySide(Objective):
    """The sum of some objectives, each of its own coefficients, as the stages of a fit are."""

    def __init__(self, parts: Sequence[Objective]) -> None:
        super().__init__([p for part in parts for p in part.predictors], no_summands, parts[0].nobs)
        self.parts, self.noise = parts, sum(part.noise for part in parts)

    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        value, gradient, hessian = Evaluation.zeros(len(coefs), self.size, order)
        for part, own in zip(self.parts, laid_out(part.size for part in self.parts)):
            found = part(coefs[:, own], members, order)
            value += found.value
            if order:
                gradient[:, own], hessian[:, own, own] = found.gradient, found.hessian
        return Evaluation(value, gradient, hessian)


class _Pulled(Objective):
    """`pulls` times the values' rise, less a cost that grows steeply past the loss that is `wanted`."""

    def __init__(
        self, objective: Objective, penalty: np.ndarray, estimate: np.ndarray, rise: Rise, wanted: np.ndarray
    ) -> None:
        vars(self).update(vars(objective))
        self.whole, self.penalty, self.rise, self.wanted = objective, penalty, rise, wanted
        self.estimate, self.at_estimate = estimate, objective(estimate[None])
        self.top = self.at_estimate.value[0] - 0.5 * estimate @ penalty @ estimate
        self.pulls, self.searches = 2 * np.sqrt(2 * wanted), np.arange(len(wanted))

    def _whole(self, coefs: np.ndarray) -> Evaluation:
        return self.at_estimate if np.all(coefs == self.estimate) else self.whole(coefs)

    def depth(self, coefs: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Return how far the penalised likelihood lies under its maximum, where the plain one has a value."""
        return self.top - value + 0.5 * quadratic_forms(coefs, self.penalty)

    def loss(self, coefs: np.ndarray) -> Evaluation:
        """Return `depth` with its derivatives."""
        value, gradient, hessian = self._whole(coefs)
        return Evaluation(self.depth(coefs, value), coefs @ self.penalty - gradient, self.penalty - hessian)

    def start(self) -> np.ndarray:
        """Return where each search starts: at the estimate, or near its end with a pull to hold it there."""
        centres = np.tile(self.estimate, (len(self.wanted), 1))
        slopes = self.rise(centres, self.searches).gradient
        steps = slopes @ positive_inverse(self.penalty - self.at_estimate.hessian[0])
        steps *= np.sqrt(2 * self.wanted / np.sum(steps * slopes, axis=1))[:, None]
        ends = centres + np.nan_to_num(steps, posinf=0.0, neginf=0.0)
        share = self.depth(ends, self.whole(ends, order=0).value) / self.wanted
        rates = np.sum(self.rise(ends, self.searches).gradient * steps, axis=1)
        is_near = (np.abs(share - 1) < NEARLY_QUADRATIC) & (rates > 0)
        self.pulls = np.where(is_near, 4 * self.wanted / rates, self.pulls)
        return np.where(is_near[:, None], ends, centres)

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        own = self.searches if members is None else self.searches[members]
        loss, rise, pulls, wanted = self.loss(coefs), self.rise(coefs, own), self.pulls[own], self.wanted[own]
        share = np.maximum(loss.value / wanted, 0.0)
        slope, bend = 1 + share**2, 2 * share / wanted
        return Evaluation(
            pulls * rise.value - loss.value - wanted * share**3 / 3,
            pulls[:, None] * rise.gradient - slope[:, None] * loss.gradient,
            (pulls * rise.hessian.T - slope * loss.hessian.T - bend * _outer(loss.gradient).T).T,
        )


@quiet
def furthest_rises(
    objective: Objective, penalty: np.ndarray, estimate: np.ndarray, rise: Rise, wanted: np.ndarray
) -> np.ndarray:
    """Return how far each search's value can rise before the likelihood has lost what is `wanted`.

    That is infinite where it never loses so much, and NaN where the search fails.
    """
    pulled = _Pulled(objective, penalty, estimate, rise, wanted)
    coefs, found, left = pulled.start(), np.full(len(wanted), np.nan), pulled.searches
    weak, strong = np.full((2, len(wanted)), np.nan)
    for _ in range(MOST_ROUNDS):
        end = maximise(pulled, coefs[left], 0 * penalty, MOST_ITERATIONS, TOLERANCE)
        loss = pulled.depth(end.coefs, objective(end.coefs, order=0).value)
        risen = rise(end.coefs, left).value
        share = np.maximum(loss / wanted[left], 1e-4)
        # The profile's slope there is known, which gives the rest of the way and the next pull.
        slope = pulled.pulls[left] / (1 + share**2)
        is_close = np.abs(np.sqrt(share) - 1) < CLOSE
        found[left] = np.select(
            [is_close, (share < 1) & (risen > 0)], [risen + (wanted[left] - loss) / slope, np.inf], np.nan
        )
        found[left[~has_converged(end.status) & (share < 1)]] = np.nan
        # Past a shape of -1 a likelihood of extremes has a ridge without a top, which no pull can leave.
        is_trapped = ~has_converged(end.status) & (loss < 0)
        coefs[left] = np.where(is_trapped[:, None], estimate, end.coefs)
        # Where a profile is steep the pulls would swing, so they stay between a weak and a strong one.
        for limits, side in ((weak, share < 1), (strong, share > 1)):
            known = left[has_converged(end.status) & side]
            limits[known] = pulled.pulls[known]
        pulls, between = 2 * slope / np.clip(np.sqrt(share), 0.25, 4.0), np.sqrt(weak * strong)[left]
        is_outside = np.isfinite(between) & ~((weak[left] < pulls) & (pulls < strong[left]))
        pulled.pulls[left] = np.where(is_outside, between, pulls)
        pulled.searches = left = left[~is_close]
        if not left.size:
            break
    return found
