"""Expected shortfall: the mean of the share of a distribution that lies beyond a quantile."""

from copy import copy

import numpy as np
from scipy import special

from copmodels.margins.places import Places, pieces_within
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import tanh_sinh
from copmodels.numerics.span import Span
from copmodels.predict.conditioning import Conditional

# It reaches a chance of 1e-67, since a tail that barely has a mean holds much of it far out.
LONG_RULE = tanh_sinh(1 / 5, 4.6)


def _of_steps(conditional: Conditional, tail: Places) -> Floats:
    """Return the part of a discrete response's mean that comes from some places."""
    margin, params, total = conditional.margin, conditional.params, np.zeros(1)
    for low, high in pieces_within(margin, params, tail):
        inside = Span.between(*np.broadcast_arrays(low, high)).at(-1.0)
        value = margin.value_at(np.asarray(inside), *params)
        if conditional.scores is not None:
            value = np.interp(value, np.arange(len(conditional.scores)), conditional.scores)
        total = total + np.where(low < high, value * conditional.law.probability([(low, high)]), 0.0)
    return total


@quiet
def expected_shortfall(conditional: Conditional, q: float) -> Floats:
    """Return the mean of the lowest share q of a distribution or, from a half up, of its highest 1 - q."""
    margin, params, law = conditional.margin, conditional.params, copy(conditional.law)
    edge, law.rule = special.logit(q), LONG_RULE
    edge = edge if conditional.given is None else law.at_level(lambda place: place, edge)
    tail = (-np.inf, edge) if q < 0.5 else (edge, np.inf)
    if margin.support.discrete:
        return _of_steps(conditional, tail) / min(q, 1 - q)
    parts = (
        np.where(low < high, law.expectation_within(margin.value_at, (low, high), *params), 0.0)
        for low, high in pieces_within(margin, params, tail)
    )
    mean, endless = margin.moments(*params)[0], np.copysign(np.inf, q - 0.5)
    # A condition may or may not thin a tail that has no mean.
    unknown = endless if conditional.given is None else np.nan
    return np.where(np.isnan(mean) | (mean == endless), unknown, sum(parts) / min(q, 1 - q))
