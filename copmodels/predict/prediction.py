"""Means, variances and quantiles, also given some of the responses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from copmodels.arguments import checked_level
from copmodels.errors import InputError, choose
from copmodels.margins import Margin
from copmodels.predict.conditioning import Conditioning, Values, as_columns, read_given
from copmodels.predict.scenario import Law, Quantity, cut

KINDS = ("mean", "variance", "quantile", "median", "linear")


def _stepwise_moments(above: Callable[[float], Any], scores: Any) -> tuple[Any, Any]:
    """Return the mean and variance of a discrete response, from P(Y > k) and the value of each code."""
    value = float if scores is None else scores.__getitem__
    mean, square = value(0), value(0) ** 2
    for k in range(10**6 if scores is None else len(scores) - 1):
        tail = above(float(k))
        mean, square = (
            mean + (value(k + 1) - value(k)) * tail,
            square + (value(k + 1) ** 2 - value(k) ** 2) * tail,
        )
        if scores is None and not np.any(tail > 1e-12):
            break
    return mean, square - mean**2


def _moments(margin: Margin, params: list[Any], known: Conditioning | None, scores: Any) -> tuple[Any, Any]:
    if known is None and scores is None:
        return margin.moments(*params)
    if margin.support.discrete:

        def above(k: float) -> Any:
            x = margin.log_odds_anywhere(np.array(k), *params)
            return special.expit(-x) if known is None else known.probability([(x, np.inf)])

        return _stepwise_moments(above, scores)
    assert known is not None
    mean = known.average(margin.value_at, None, *params)
    return mean, lambda: known.average(
        lambda x, mean, *p: (margin.value_at(x, *p) - mean) ** 2, None, mean, *params
    )


def predictions(
    law: Law, which: str | None, q: float | None, given: Any
) -> tuple[Law, dict[int, Quantity], list[int]]:
    """Return the quantity that `predict` gives for each response that is not given.

    Also returns the law with given regressors filled in, and the responses whose quantity is a code.
    """
    spec, known = law.spec, read_given(law, given)
    law = law.with_columns(as_columns(law, known))
    which = choose("value of which", which, KINDS) if which else "quantile" if q is not None else None
    if q is not None and which != "quantile":
        raise InputError(f"q is the level of a quantile, so it does not go with which={which!r}.")
    if len(known) == len(spec.responses):
        raise InputError("Every response is given, so none is left to predict.")
    found, coded = {}, []
    for j in (j for j in range(len(spec.responses)) if j not in known):
        own_level = spec.margins[j].q
        kind = which or ("mean" if own_level is None else "quantile")
        level = (
            checked_level(q) if q is not None else 0.5 if kind == "median" or own_level is None else own_level
        )
        found[j] = _prediction(law, j, "quantile" if kind == "median" else kind, level, known)
        coded += [j] * (kind in ("quantile", "median") and spec.levels[j] is not None)
    return law, found, coded


def _prediction(law: Law, j: int, kind: str, level: float, known: Values) -> Quantity:
    spec = law.spec
    first = law.numbers(j)[0]
    if kind == "linear":
        return Quantity(lambda rows, etas: etas[0], [first])
    if not known and kind == "quantile" and level == spec.margins[j].q:
        parameter = spec.equations[first].parameter
        return Quantity(lambda rows, etas: parameter.natural(parameter.from_predictor(etas[0])), [first])
    involved = [j, *known, -1] if known else [j]
    levels = spec.levels[j]
    scores = (
        np.asarray(levels, float)
        if spec.margins[j].ordered and levels and not isinstance(levels[0], str)
        else None
    )

    def compute(rows: slice, etas: Sequence[Any], kind: str = kind) -> Any:
        parts = dict(zip(involved, law.unpack(involved, rows, etas)))
        margin, params = parts[j]
        conditioning = Conditioning(parts, known, [j], rows) if known else None
        missing = 0.0 * sum(cut(values, rows) for values in known.values())
        if kind == "quantile":
            x = special.logit(level)
            return missing + (
                conditioning.average(margin.value_at, x, *params)
                if conditioning
                else margin.value_at(x, *params)
            )
        moment = _moments(margin, params, conditioning, scores)[kind == "variance"]
        return missing + (moment() if callable(moment) else moment)

    steps = kind == "quantile" and not spec.margins[j].is_continuous
    return Quantity(
        compute,
        law.numbers(*involved),
        guide=(lambda rows, etas: compute(rows, etas, "mean")) if steps else None,
    )
