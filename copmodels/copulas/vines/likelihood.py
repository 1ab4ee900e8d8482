"""A vine's likelihood, where responses may be points, intervals or unseen.

The pairs after a discrete response are given its value, as in Panagiotelis, Czado and Joe (2012), so nothing
is integrated. A censored or unseen response has a value that is only hidden, and where others depend through
it, the likelihood is an integral over that value (Barthel, Geerdens, Killiches, Janssen and Czado 2018).
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from copmodels.copulas.base import Copula
from copmodels.copulas.rectangles import by_rows, log_integral
from copmodels.copulas.vines.links import Conditionals, Link, conditioned, inner, without
from copmodels.copulas.vines.structure import alone
from copmodels.errors import UnsupportedError
from copmodels.numerics.jet import Floats, Jet, Real, compose, total, value_of, variable
from copmodels.numerics.peaks import peak_of, rule_about
from copmodels.numerics.span import Span
from copmodels.numerics.tape import Tape

# The nodes of each of a row's integrals, by their number.
NODES = {1: 121, 2: 33}
# Rows times nodes that are integrated at once.
AT_ONCE = 30_000
UNSEEN = Span(np.zeros(()), np.zeros(()), open_below=True, open_above=True)


def _sum_of_pairs(links: Sequence[Link], known: Conditionals, params: Sequence[Real]) -> Real:
    return total(link.copula.log_likelihood(known.of(link.inputs), *params[link.numbers]) for link in links)


def log_joined(links: Sequence[Link], spans: Mapping[int, Span], params: Sequence[Real]) -> Real:
    """Return the sum of the pairs' log-likelihoods, each given the spans of the responses between."""
    tape = Tape()
    spans = {j: span.with_ends(tape.enter) for j, span in spans.items()}
    params = list(map(tape.enter, params))
    known = Conditionals(links, spans, params.__getitem__, cut=tape.cut)
    return tape.close(_sum_of_pairs(links, known, params))


class PairByPair(Copula):
    """A vine whose log-likelihood has each pair's derivatives by its own parameters alone."""

    def __init__(self, links: Sequence[Link]) -> None:
        self.links = links

    def log_likelihood(self, spans: Sequence[Span], *params: Real) -> Real:
        known = Conditionals(self.links, dict(enumerate(spans)), list(map(value_of, params)).__getitem__)
        return _sum_of_pairs(self.links, known, params)


def _column(values: Floats) -> np.ndarray:
    return np.asarray(values)[..., None]


def _log_integrated(
    links: Sequence[Link],
    responses: Sequence[int],
    hidden: Sequence[int],
    spans: Sequence[Span],
    params: Sequence[Real],
) -> Real:
    """Return `log_joined` of some responses, averaged over the spans of the `hidden` ones."""

    def averaged(left: Sequence[int], spans: Sequence[Span], params: Sequence[Real]) -> Real:
        if not left:
            return log_joined(links, dict(zip(responses, spans)), params)
        at = responses.index(left[0])

        def heights(x: Real, *others: Real) -> Real:
            *rest, values = others
            return averaged(left[1:], [*rest[:at], Span.point(x), *rest[at:]], values)

        across, rest = spans[at]._replace(exact=False), [*spans[:at], *spans[at + 1 :]]
        plain, *others = (span.with_ends(value_of).indexed(_column) for span in (across, *rest))
        values = [_column(value_of(p)) for p in params]
        peak = peak_of(lambda share: heights(plain.at(share), *others, values))
        rule = rule_about(*peak, NODES[len(hidden)])
        return log_integral(heights, across, rest, params, rule)[0] - across.log_probability()

    return averaged(hidden, spans, params)


def log_likelihood(
    links: Sequence[Link],
    names: Sequence[str],
    discrete: Collection[int],
    spans: Mapping[int, Span],
    params: Sequence[Real],
) -> Real:
    """Return each row's log-likelihood of the responses that have `spans`, less that of their margins."""
    links = without(links, set(range(len(names))) - spans.keys())
    between = sorted(inner(links))
    for j in (j for j in between if j in discrete and j not in spans):
        raise UnsupportedError(
            f"Some rows lack {names[j]!r}, which has point masses, and the vine joins others through it.",
            "State a vine that has it at an end, or drop those rows.",
        )
    spans = dict.fromkeys(between, UNSEEN) | dict(spans)
    doubtful = [j for j in between if j not in discrete and spans[j].exact is not True]
    if not doubtful:
        return log_joined(links, spans, params)
    shape = np.broadcast_shapes(
        *(np.shape(value_of(a)) for s in spans.values() for a in s), *(np.shape(value_of(p)) for p in params)
    )
    codes = np.broadcast_to(
        sum(np.logical_not(spans[j].exact).astype(np.int64) << j for j in doubtful), shape
    )
    cases = []
    for code in np.unique(codes).tolist():
        hidden, rows = [j for j in doubtful if code >> j & 1], codes == code
        if len(hidden) > max(NODES):
            raise UnsupportedError(
                f"In some rows {', '.join(names[j] for j in hidden)} are all censored or unseen, and the "
                f"vine joins others through each. Its likelihood integrates over at most {max(NODES)}.",
                "State a vine that has more of them at its ends, or use another copula.",
            )
        size = AT_ONCE // NODES[len(hidden)] ** len(hidden) if hidden else rows.size
        blocks = (np.cumsum(rows).reshape(shape) - 1) // size
        function = partial(_log_integrated, links, list(spans), hidden)
        cases += [(rows & (blocks == block), function) for block in range(blocks.max() + 1)]
    return by_rows(cases, list(spans.values()), params)


def _own_scores(copula: Copula, spans: Sequence[Span], params: Sequence[Real]) -> list[Real]:
    """Return the slope of a pair's log-likelihood by each parameter, as a function of the spans alone."""
    args = list(map(value_of, params))

    def fresh(end: Real) -> Real:
        args.append(end)
        return variable(end.value, len(args) - 1, 2) if type(end) is Jet else end

    values = [variable(value, k, 2) for k, value in enumerate(args)]
    found = copula.log_likelihood([span.with_ends(fresh) for span in spans], *values).expanded()
    return [
        compose(found.grad[k], {j: curve for (i, j), curve in found.hess.items() if i == k}, None, args)
        for k in range(len(params))
    ]


def pair_scores(
    links: Sequence[Link], spans: Sequence[Span], params: Sequence[Real]
) -> Iterator[tuple[int, Jet]]:
    """Yield the number of each parameter, and the slope of its own pair's log-likelihood by it.

    Each slope has its derivatives by what the spans and the earlier pairs' parameters carry, to first order.
    """
    known = {alone(j): span for j, span in enumerate(spans)}
    last_use = {node: link for link in links for node in link.inputs}
    for link in links:
        sides, own = [known[node] for node in link.inputs], params[link.numbers]
        scores = enumerate(_own_scores(link.copula, sides, own), link.numbers.start)
        yield from ((number, score) for number, score in scores if type(score) is Jet)
        for side, node in enumerate(link.edge.outputs):
            if node in last_use:
                known[node] = conditioned(link.copula, side, sides, own)
        for node in (node for node in link.inputs if last_use[node] is link):
            del known[node]
