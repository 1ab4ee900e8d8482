"""The copula's part of the likelihood, where responses may be points or intervals."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Protocol

import numpy as np

from copmodels.numerics.branches import each, scatter, select, where
from copmodels.numerics.jet import Mask, Real, chain, total, value_of
from copmodels.numerics.quadrature import Rule, legendre, tanh_sinh
from copmodels.numerics.span import Span
from copmodels.numerics.special import expit, log_expit, logaddexp, softplus

# A difference of CDFs is exact to about 1e-16, so smaller probabilities are integrated instead.
SMALL = 1e-6
# A node whose log is this far below the largest adds nothing to an integral.
NEGLIGIBLE = 45
# An integrand whose log varies by less than this needs only the cheap rule.
FLAT = 0.3
# An interval loses nothing by ending this much further out, in log-odds, than anything observed in its row.
FAR = 100.0


class Dependence(Protocol):
    """The methods of a `Copula` that its likelihood is built from."""

    def log_density(self, x: Sequence[Real], *params: Real) -> Real: ...

    def distribution(self, x: Sequence[Real], *params: Real) -> Real: ...

    def conditional(self, x: Sequence[Real], *params: Real) -> Real: ...

    def among(self, kept: Sequence[int], *params: Real) -> tuple["Dependence", Sequence[Real]]: ...


def _log_given(copula: Dependence, x: Real, span: Span, params: Sequence[Real]) -> Real:
    """Return log P(the second response is in `span` | the first is at x)."""

    def conditional(end: Real) -> Real:
        return chain(lambda u, v, *params: copula.conditional([u, v], *params), x, end, *params)

    return span.with_ends(conditional).log_probability()


def log_integral(
    heights_at: Callable[..., Real], across: Span, others: Sequence[Span], params: Sequence[Real], rule: Rule
) -> tuple[Real, np.ndarray]:
    """Integrate across a span, in logs. Also return how much the log of the integrand varies.

    That log is ``heights_at(log-odds, *others, params)``.
    """

    def column(x: Real) -> Real:
        return each(lambda a: np.asarray(a)[..., None], x)

    span = across.indexed(column)
    before, after = log_expit(-rule.nodes), log_expit(rule.nodes)
    below = logaddexp(
        where(span.open_below, -1e300, log_expit(span.lower)) + before,
        where(span.open_above, 0.0, log_expit(span.upper)) + after,
    )
    above = logaddexp(
        where(span.open_below, 0.0, -softplus(span.lower)) + before,
        where(span.open_above, -1e300, -softplus(span.upper)) + after,
    )
    heights = heights_at(
        below - above, *[span.indexed(column) for span in others], [column(p) for p in params]
    )
    levels = np.nan_to_num(value_of(heights), nan=-np.inf, neginf=-np.inf)
    top = (levels + rule.log_weights).max(axis=-1)
    # Nodes that add nothing are dropped, since their derivatives may have overflowed.
    terms = where(
        levels + rule.log_weights > top[..., None] - NEGLIGIBLE,
        np.exp(heights + (rule.log_weights - top[..., None])),
        0.0,
    )
    area = each(lambda a: a.sum(axis=-1), terms)
    return np.log(area) + top + across.log_probability(), np.ptp(levels, axis=-1)


def by_rows(
    cases: Sequence[tuple[Mask, Callable[..., Real]]], spans: Sequence[Span], params: Sequence[Real]
) -> Real:
    """Evaluate ``function(spans, params)`` of each case on the rows of its mask."""
    cases = [(mask, function) for mask, function in cases if np.any(mask)]
    if len(cases) == 1 and np.all(cases[0][0]):
        return cases[0][1](spans, params)
    arrays = [*(part for span in spans for part in span), *params]
    shape = np.broadcast_shapes(*[np.shape(value_of(a)) for a in arrays])
    masks, parts = [np.broadcast_to(mask, shape) for mask, _ in cases], []
    for mask, (_, function) in zip(masks, cases):
        pick = partial(select, mask)
        parts.append(function([span.indexed(pick) for span in spans], [pick(p) for p in params]))
    return scatter(shape, masks, parts)


def _log_small_rectangle(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    """Integrate across the first span, by a cheap rule where that is enough."""
    first, heights_at = spans[0], partial(_log_given, copula)
    rough, variation = log_integral(heights_at, first, spans[1:], params, legendre(6))
    steep = ~(variation < FLAT) | first.open_below | first.open_above

    def fine(spans: Sequence[Span], params: Sequence[Real]) -> Real:
        return log_integral(heights_at, spans[0], spans[1:], params, tanh_sinh(1 / 20))[0]

    return where(steep, by_rows([(steep, fine)], spans, params), rough) if steep.any() else rough


def rectangle(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    """Return P(each response is in its span), to about 1e-16."""
    first, second = spans
    terms = [1.0 * (first.open_above & second.open_above)]
    for span, other in ((first, second), (second, first)):
        if np.any(other.open_above):
            terms += [expit(x) * (sign * other.open_above) for x, sign in span.edges()]
    for u, u_sign in first.edges():
        for v, v_sign in second.edges():
            corner = chain(lambda u, v, *params: copula.distribution([u, v], *params), u, v, *params)
            terms.append(corner * (u_sign * v_sign))
    return total(terms)


def _log_rectangle(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    """Return the log of `rectangle`, which keeps its digits however small that is."""
    (first, second), probability = spans, rectangle(copula, spans, params)
    small = value_of(probability) < SMALL
    if not np.any(small):
        return np.log(probability)
    narrower = value_of(first.log_probability()) <= value_of(second.log_probability())
    cases = [
        (small & narrower, partial(_log_small_rectangle, copula)),
        (small & ~narrower, partial(_swapped, _log_small_rectangle, copula)),
    ]
    return where(small, by_rows(cases, spans, params), np.log(probability))


def _swapped(
    function: Callable[..., Real], copula: Dependence, spans: Sequence[Span], params: Sequence[Real]
) -> Real:
    """Call `function` with the two responses in the other order."""
    other, values = copula.among([1, 0], *params)
    return function(other, spans[::-1], values)


def _drawn_in(first: Span, second: Span) -> tuple[Span, Span]:
    """Bring in the ends of intervals that are all but open, whose t scores would overflow."""
    ends = [end for span in (first, second) if span.exact is not True for end in span[:2]]
    if not any(np.any(np.abs(value_of(end)) > FAR) for end in ends):
        return first, second
    distances = [np.maximum(lower, -upper) for lower, upper in (first.limits(), second.limits())]
    reach = FAR + np.maximum(np.maximum(*distances), 0.0)

    def nearer(end: Real) -> Real:
        return where(np.abs(value_of(end)) > reach, np.copysign(reach, value_of(end)), end)

    return first.with_ends(nearer), second.with_ends(nearer)


def log_pair_probability(copula: Dependence, first: Span, second: Span, params: Sequence[Real]) -> Real:
    """Return the log density of two points, or the log probability of the intervals given any point."""

    def points(spans: Sequence[Span], params: Sequence[Real]) -> Real:
        ends = [span.upper for span in spans]
        return chain(lambda u, v, *params: copula.log_density([u, v], *params), *ends, *params)

    def given_first(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
        return _log_given(copula, spans[0].upper, spans[1], params)

    if first.exact is True and second.exact is True:
        return points([first, second], params)
    one, two = np.asarray(first.exact), np.asarray(second.exact)
    cases: list[tuple[Mask, Callable[..., Real]]] = [
        (one & two, points),
        (one & ~two, partial(given_first, copula)),
        (~one & two, partial(_swapped, given_first, copula)),
        (~one & ~two, partial(_log_rectangle, copula)),
    ]
    return by_rows(cases, _drawn_in(first, second), params)


def log_dependence(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    """Return each row's log-likelihood less that of its margins.

    With three or more responses, some of them intervals, this is the pairwise likelihood: the sum over
    pairs, divided by the number of pairs that each response is in.
    """
    dim = len(spans)
    if all(span.exact is True for span in spans):
        if dim == 2:
            return log_pair_probability(copula, spans[0], spans[1], params)
        return copula.log_density([span.upper for span in spans], *params)
    if dim > 2 or any(span.lower is not span.upper for span in spans):
        return _over_pairs(copula, spans, params)

    def of_edges(*args: Real) -> Real:
        moved = [span._replace(lower=edge, upper=edge) for span, edge in zip(spans, args)]
        return _over_pairs(copula, moved, args[2:])

    # Sorting the rows into their cases is quicker with one variable for each response than with all of its.
    return chain(of_edges, spans[0].upper, spans[1].upper, *params)


def _over_pairs(copula: Dependence, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    dim, pairs = len(spans), []
    for i, j in combinations(range(dim), 2):
        pair, values = copula.among([i, j], *params)
        pairs.append(log_pair_probability(pair, spans[i], spans[j], values))
    intervals = [span for span in spans if span.exact is not True]
    margins = [
        where(s.exact, 0.0, s.log_probability()) if np.any(s.exact) else s.log_probability()
        for s in intervals
    ]
    return (pairs[0] if dim == 2 else total(pairs) * (1.0 / (dim - 1))) - total(margins)
