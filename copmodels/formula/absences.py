"""Noticing where dropping the rows that lack a response would bias the others."""

from itertools import permutations

import numpy as np
from scipy import special, stats

from copmodels.errors import DataError
from copmodels.formula.limits import quoted, rows

# An absence plainly depends on a response beyond this many standard errors, under both kinds of error.
PLAINLY = 4.0
# It matters if dropping the rows would move that response's mean by this many of its errors.
HARMFUL = 0.5
FEWEST_ROWS = 5


def depends(lacking: np.ndarray, values: np.ndarray, design: np.ndarray) -> bool:
    """Tell whether a response differs, given a design with a constant, in the rows that lack another."""
    if min(lacking.sum(), (~lacking).sum()) < FEWEST_ROWS:
        return False
    columns = np.column_stack([special.ndtri((stats.rankdata(values) - 0.5) / len(values)), lacking])
    scores, gaps = (columns - design @ np.linalg.lstsq(design, columns)[0]).T
    if min(gaps @ gaps, scores @ scores) < 1e-9 * len(values):
        return False
    products = gaps * scores
    errors = products - gaps**2 * products.sum() / (gaps @ gaps)
    variance = max(errors @ errors, (gaps @ gaps) * scores.var())
    bias = abs(scores[~lacking].mean()) / scores.std() * np.sqrt(len(values))
    return bool(abs(products.sum()) > PLAINLY * np.sqrt(variance) and bias > HARMFUL)


def refuse_telling_absences(
    values: dict[str, np.ndarray], lacking: dict[str, np.ndarray], design: np.ndarray
) -> None:
    """Refuse a response whose `lacking` rows plainly depend on the `values` of another, given a design."""
    for name, other in permutations(values, 2):
        seen = ~np.isnan(values[other])
        if name in lacking and depends(lacking[name][seen], values[other][seen], design[seen]):
            raise DataError(
                f"{quoted(name)} or its regressors are missing in {rows(lacking[name].sum())}, and which "
                f"they are depends on {quoted(other)}, so dropping them would bias the fit.",
                "Give missing='available' to let each row contribute the responses that it has, or "
                "missing='drop' to drop them all the same. If a response exists only under a condition on "
                "another, write selected(y, s == 1).",
            )
