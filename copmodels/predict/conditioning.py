"""The distribution of some responses, given the values of others."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.predict.scenario import Law, cut

Parts = Mapping[int, tuple[Any, list[Any]]]
Values = Mapping[int, np.ndarray]


def read_given(law: Law, given: Any) -> dict[int, np.ndarray]:
    """Return the known responses' values by position. Bare names take their values from the rows."""
    spec, found = law.spec, {}
    pairs = (
        given.items() if isinstance(given, Mapping) else [(key, None) for key in np.atleast_1d(given or [])]
    )
    for key, values in pairs:
        j = find_name(str(key), spec.responses)
        if values is None:
            outcome = spec.sample.outcomes[j] if law.new is None else spec.sample.outcome(j, law.new)
            if outcome.lower is not None and np.any(outcome.lower < outcome.upper):
                raise DataError(
                    f"Some rows of {spec.responses[j]!r} are censored. Give its values in a dict."
                )
            values = outcome.values if outcome.levels is None else spec.decoded(j, outcome.values)
        found[j] = spec.encoded(j, law.per_row(values, f"The given value of {key!r}"))
        if not np.all(spec.margins[j].allows(found[j]) | np.isnan(found[j])):
            raise DataError(
                f"A given value of {key!r} is impossible under its {spec.margins[j].name} margin."
            )
    return found


def as_columns(law: Law, known: Values) -> dict[str, Any]:
    """Return the data columns of those known responses that are also regressors."""
    spec, columns = law.spec, {}
    for j, values in known.items():
        if any(spec.responses[j] in used for used in spec.formula.regressors.values()):
            columns[regressor_column(law, j)] = spec.decoded(j, np.broadcast_to(values, law.size))
    return columns


def regressor_column(law: Law, j: int) -> str:
    """Return the data column of a response that is a regressor of another."""
    outcome = law.spec.sample.outcomes[j]
    if outcome.column is None:
        raise UnsupportedError(
            f"The response {outcome.name!r} is a regressor too, so this needs it to be a plain column. "
            "Add it to the data under a name of its own."
        )
    return outcome.column


class Conditioning:
    """The copula of some responses, given the values of others, in one block of rows."""

    def __init__(self, parts: Parts, given: Values, targets: Sequence[int], rows: slice) -> None:
        spans = {j: parts[j][0].span(cut(values, rows), *parts[j][1]) for j, values in given.items()}
        self.copula, self.params = parts[-1]
        self.spans, self.targets = spans, list(targets)

    def _cases(self, function: Callable[..., Any]) -> Any:
        """Combine ``function(copula, params, points, intervals)`` over the ways that rows are known."""
        options = [
            [flag for flag in (True, False) if np.any(span.exact == flag)] for span in self.spans.values()
        ]
        result: Any = np.nan
        for flags in product(*options):
            exact = [j for j, flag in zip(self.spans, flags) if flag]
            coarse = [j for j in self.spans if j not in exact]
            copula, params = self.copula.among([*exact, *coarse, *self.targets], *self.params)
            value = function(
                copula, params, [self.spans[j].upper for j in exact], [self.spans[j].limits() for j in coarse]
            )
            matches = [span.exact == flag for span, flag in zip(self.spans.values(), flags)]
            result = np.where(np.all(np.broadcast_arrays(True, *matches), axis=0), value, result)
        return result

    def probability(self, limits: Sequence[tuple[Any, Any]]) -> Any:
        """Return the probability that the targets lie within limits, as log-odds."""
        return self._cases(
            lambda copula, params, points, boxes: _ratio(copula, params, points, boxes, limits)
        )

    def average(self, function: Callable[..., Any], level: Any, *extra: Any) -> Any:
        """Return ``function(quantile, *extra)`` of the one target at `level`; if that is None, its mean."""

        def case(copula: Any, params: Sequence[Any], points: list[Any], boxes: list[Any]) -> Any:
            counts = np.cumsum([len(points), 2 * len(boxes), len(params)])

            def odds(x: Any, *flat: Any) -> Any:
                ends = flat[counts[0] : counts[1]]
                known = flat[counts[1] :], flat[: counts[0]], list(zip(ends[::2], ends[1::2]))
                return special.logit(_ratio(copula, *known, [(-np.inf, x)]))

            def at(level: Any, *flat: Any) -> Any:
                own = flat[: counts[2]]
                if boxes:
                    x = invert(odds, level, *own)
                else:
                    x = copula.conditional_quantile(own[: counts[0]], level, *own[counts[1] :])
                return function(x, *flat[counts[2] :])

            flat = [*points, *(end for box in boxes for end in box), *params, *extra]
            return integrate(at, tanh_sinh(1 / 4, 2.75), *flat) if level is None else at(level, *flat)

        return self._cases(case)


def _ratio(
    copula: Any, params: Sequence[Any], points: Sequence[Any], boxes: list[Any], limits: Sequence[Any]
) -> Any:
    joint = copula.box(points, [*boxes, *limits], *params)
    if not boxes:
        return joint
    known, values = copula.among(range(len(points) + len(boxes)), *params)
    return np.minimum(joint / known.box(points, boxes, *values), 1.0)
