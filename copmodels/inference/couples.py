"""Two of the things that a copula joins, side by side: two responses, or two rows of each group."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from copmodels.arguments import Seed, generator
from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.terms import ALL, Rows
from copmodels.errors import UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.predict.residuals import draws_by_content
from copmodels.predict.scenario import Distribution, among, joint_law

# Rounds of filling in each of two coarse responses given the other.
GIBBS_ROUNDS = 6


class Couples(NamedTuple):
    """The spans of the two, their copula, and the rows that each is taken from."""

    spans: Sequence[Span]
    copula: Distribution[Copula]
    rows: tuple[Rows, Rows]

    @quiet
    def filled_in(self, draw: Callable[[], np.ndarray]) -> list[np.ndarray]:
        """Return the two probabilities as log-odds, with intervals filled in from the fitted copula.

        Filling them independently would weaken the dependence that is to be compared with the fitted one.
        `draw` gives a logistic value for each row.
        """
        spans = self.spans
        x = [
            np.asarray(span.upper if span.exact is True else span.at(draw()[:, rows]))
            for span, rows in zip(spans, self.rows)
        ]

        def redrawn(k: int) -> np.ndarray:
            (copula, params), given = among(self.copula, (1 - k, k)), x[1 - k]
            levels = spans[k].with_ends(lambda end: copula.conditional([given, end], *params))
            drawn = copula.conditional_quantile([given], levels.at(draw()[:, self.rows[k]]), *params)
            return np.where(np.isfinite(drawn), np.clip(drawn, *spans[k].limits()), x[k])

        coarse = [k for k in (0, 1) if spans[k].exact is not True]
        for k in coarse:
            # A response of which nothing is known follows the other at once.
            if np.any(unseen := spans[k].open_below & spans[k].open_above):
                x[k] = np.where(unseen, redrawn(k), x[k])
        for _ in range(GIBBS_ROUNDS if len(coarse) == 2 else 1):
            for k in coarse:
                x[k] = redrawn(k)
        return x


def _on(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values if values.shape[1] == 1 else values[:, rows]


def couples(spec: Specification, at: Snapshot, pair: Pair, spans: Sequence[Span]) -> Couples:
    """Return a pair of a specification's `members`, in a batch of fits whose responses have these spans."""
    margins, dependence, structure = at.likelihood.margins, at.likelihood.dependence, spec.within
    params = dependence.parameters(at.coefs)
    if structure is None:
        whole = joint_law(
            dependence.copula,
            params,
            lambda j: Distribution(margins[j].margin, margins[j].parameters(at.coefs)),
        )
        return Couples([spans[j] for j in pair], among(whole, pair), (ALL, ALL))
    if structure.panel.waves is None:
        # Rows without a time are shuffled, since the data may have been sorted by the response.
        places = np.empty(spec.nobs, int)
        places[spec.content_order] = np.random.default_rng(0).permutation(spec.nobs)
        structure = structure.on(replace(structure.panel, waves=places))
    first, second = rows = structure.described(pair)
    if len(first) < 2:
        raise UnsupportedError("Too few groups have both of the rows to compare them with the copula.")
    family, values = structure.between(first, second, [_on(second, p) for p in params])
    return Couples([spans[0].indexed(partial(_on, own)) for own in rows], Distribution(family, values), rows)


def conditional_couples(
    spec: Specification, at: Snapshot, pairs: Sequence[Pair], spans: Sequence[Span]
) -> list[Couples]:
    """Return the `couples` of some pairs, each given any responses that the copula describes it given."""
    copula, params = spec.copula, at.likelihood.dependence.parameters(at.coefs)
    if not any(map(copula.given, pairs)):
        return [couples(spec, at, pair, spans) for pair in pairs]
    return [
        Couples(own, Distribution(*copula.of_pair(pair, *params)), (ALL, ALL))
        for pair, own in zip(pairs, copula.seen_by(pairs, spans, *params))
    ]


def pair_places(
    model: FittedModel, pair: Pair, rng: Seed, conditional: bool = False
) -> tuple[list[np.ndarray], Couples]:
    """Return a pair of a fit's members `filled_in`, whatever the order of its rows, and their `couples`."""
    if model.spec.data.delayed:
        raise UnsupportedError(
            "With delayed entry the rows are no sample of the copula, so they cannot be compared with it.",
            "Use gof(), whose replicates enter as the data did.",
        )
    spec, at = model.spec, model.at
    found = (
        conditional_couples(spec, at, [pair], at.spans)[0]
        if conditional
        else couples(spec, at, pair, at.spans)
    )
    return [x[0] for x in found.filled_in(partial(draws_by_content, model, generator(rng)))], found
