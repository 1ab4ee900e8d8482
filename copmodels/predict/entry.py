"""The responses of the rows that were seen at all, where entry is delayed."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.copulas import Copula
from copmodels.engine.likelihood import Snapshot
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.numerics.tails import log_between


def _beyond(edge: Floats, level: Floats) -> Floats:
    """Return the place that is at a `level` among those above `edge`, all as log-odds."""
    return Span(edge, edge, open_above=True).at(level)


def _level(copula: Copula, x: Floats, edge: Floats, other: Floats, *params: Floats) -> Floats:
    """Return the log-odds that the first place is at most x, given that both are above their edges."""
    below, above = (copula.box([], [own, (other, np.inf)], *params) for own in ((edge, x), (x, np.inf)))
    return np.log(below) - np.log(above)


@quiet
def span_among_entered(at: Snapshot, j: int) -> Span:
    """Return a response's span given every entry that bears on it. Under the model it is uniform."""
    span, edges, dependence = at.spans[j], at.entry_places, at.likelihood.dependence
    if at.likelihood.is_joined and 1 - j in at.data.delayed:
        copula, params = dependence.copula.among([j, 1 - j], *dependence.parameters(at.coefs))
        return span.with_ends(lambda x: _level(copula, x, edges[j], edges[1 - j], *params))
    if j not in at.data.delayed:
        return span
    return span.with_ends(lambda x: log_between(edges[j], np.maximum(x, edges[j])) - special.log_expit(-x))


@quiet
def entered_pair(
    copula: Copula, params: Sequence[Floats], edges: Sequence[Floats], levels: np.ndarray
) -> list[Floats]:
    """Turn two independent logistic `levels` into places of a copula, given that both pass their `edges`."""

    def level(trial: np.ndarray, edge: np.ndarray, other: np.ndarray, *params: np.ndarray) -> Floats:
        return _level(copula, _beyond(edge, trial), edge, other, *params)

    first = _beyond(edges[0], invert(level, levels[0], *edges, *params, start=levels[0]))
    least = copula.conditional([first, edges[1]], *params)
    return [first, copula.conditional_quantile([first], _beyond(least, levels[1]), *params)]
