"""The exact likelihood of some of a copula's responses, each a point or an interval."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from copmodels.copulas.rectangles import by_rows
from copmodels.numerics.jet import Real, total
from copmodels.numerics.span import Span

if TYPE_CHECKING:
    from copmodels.copulas.base import Copula


def log_dependence_among(
    copula: Copula, kept: Sequence[int], spans: Sequence[Span], params: Sequence[Real]
) -> Real:
    """Return each row's log-likelihood of the responses `kept`, less that of their margins."""

    def of_case(are_points: Sequence[bool], spans: Sequence[Span], params: Sequence[Real]) -> Real:
        order = sorted(range(len(kept)), key=lambda i: not are_points[i])
        family, values = copula.among([kept[i] for i in order], *params)
        points = [spans[i].upper for i in order if are_points[i]]
        intervals = [spans[i]._replace(exact=False) for i in order if not are_points[i]]
        if not intervals:
            return family.log_density(points, *values)
        return family.log_mixed(points, intervals, *values) - total(s.log_probability() for s in intervals)

    # A censored response is a point in some rows only.
    kinds = [[kind for kind in (True, False) if np.any(span.exact == kind)] for span in spans]
    cases = [
        (reduce(np.logical_and, (s.exact == kind for s, kind in zip(spans, case))), partial(of_case, case))
        for case in product(*kinds)
    ]
    return by_rows(cases, spans, params)
