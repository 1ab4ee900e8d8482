"""Finding regressors that are a response under another name.

A column recodes a response if it is a function of it, in so many rows that chance cannot be the reason.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import special

from copmodels.errors import DataError
from copmodels.fitted.specification import Specification, variables_of

# The log of the largest probability with which an unrelated column may pass for a recoding.
LOG_CHANCE = np.log(1e-6)
# Up to this many values are levels, which a recoding may group in any way.
FEW_LEVELS = 12
# A recoding of more values rises or falls in at most this many pieces, as a band of them does.
PIECES = 3
# Nearly every column is cleared by this many rows.
FIRST_ROWS = 200


def _image(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the target at each distinct value of the source, in order, unless it has several at one."""
    _, first, groups = np.unique(source, return_index=True, return_inverse=True)
    return target[first] if np.array_equal(target[first][groups], target) else None


def _totals(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(values, return_inverse=True)[1], counts)


def _groups_levels(source: np.ndarray, target: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether each of a few levels of the source has one value of the target, beyond chance."""
    if len(np.unique(source[:FIRST_ROWS])) > FEW_LEVELS:
        return False
    if _image(source[:FIRST_ROWS], target[:FIRST_ROWS]) is None or _image(source, target) is None:
        return False
    sizes, log_shares = _totals(source, counts), np.log(_totals(target, counts) / counts.sum())
    return len(sizes) <= FEW_LEVELS and special.logsumexp(np.outer(sizes, log_shares), 1).sum() < LOG_CHANCE


def _curve(y: np.ndarray, column: np.ndarray, is_label: bool) -> tuple[np.ndarray, int] | None:
    """Return a column's values along a response and its number of monotone pieces, if those are few."""
    image = _image(y, column)
    if image is None:
        return None
    image = pd.factorize(image)[0] if is_label else image
    steps = np.sign(np.diff(image))
    pieces = 1 + int(np.count_nonzero(np.diff(steps[steps != 0])))
    return (image, pieces) if pieces <= PIECES else None


def _is_counter(image: np.ndarray, levels: np.ndarray) -> bool:
    """Tell whether values only number the response's, as ids and years do in sorted or trending data."""
    steps = np.diff(image)
    typical = np.median(steps)
    is_even = typical != 0 and np.isclose(steps, typical, atol=0).mean() > 0.5
    slopes = steps / np.diff(levels)
    return bool(is_even and not np.allclose(slopes, slopes[0], atol=0))


def _follows_order(y: np.ndarray, column: np.ndarray, is_label: bool, counts: np.ndarray) -> bool:
    """Tell whether a column is a transform of a response, or marks ranges of it, beyond chance."""
    found = _curve(y[:FIRST_ROWS], column[:FIRST_ROWS], is_label) and _curve(y, column, is_label)
    if found is None or _is_counter(found[0], np.unique(y)):
        return False
    (image, pieces), repeats = found, _totals(y, counts)
    # Rows that always come together, as those of a cluster do, are one piece of evidence.
    sizes = _totals(image, repeats / repeats.min())
    orders = special.gammaln(sizes.sum() + 1) - special.gammaln(sizes + 1).sum()
    splits = np.log(special.binom(sizes + pieces - 1, pieces - 1)).sum()
    directions = special.gammaln(len(sizes) + 1) if is_label else np.log(2)
    return directions + splits - orders < LOG_CHANCE


def _recodes(spec: Specification, j: int, name: str, is_own: bool) -> bool:
    """Tell whether a column holds the information of a response, of which it may be an own regressor."""
    outcome, raw = spec.sample.outcomes[j], spec.sample.columns[name]
    is_label = isinstance(raw, pd.Categorical)
    if name in outcome.variables or not (is_label or raw.dtype.kind in "biuf"):
        return False
    # A cause that a continuous response is modelled on may well part its values, as species part sizes.
    if is_own and not spec.margins[j].support.discrete:
        return False
    y, column = outcome.values, np.asarray(raw.codes if isinstance(raw, pd.Categorical) else raw, float)
    counts = spec.weights.per_row if spec.weights.is_likelihood else np.ones(len(y))
    if not (rows := outcome.seen & ~spec.sample.presence.holes.get(name, np.False_)).all():
        y, column, counts = y[rows], column[rows], counts[rows]
    if not len(y):
        return False
    if _groups_levels(y, column, counts):
        return True
    return not is_own and (_groups_levels(column, y, counts) or _follows_order(y, column, is_label, counts))


def refuse_recoding(spec: Specification, j: int, names: Iterable[str], remedy: str) -> None:
    """Refuse any of these columns that recodes response `j`.

    The model would take it for a covariate, though the copula ties it to the error beside it.
    """
    own, response = variables_of(spec.of_response(j)), spec.responses[j]
    for name in names:
        if _recodes(spec, j, name, name in own):
            raise DataError(
                f"The regressor {name!r} recodes the response {response!r}, but would be taken for a "
                "covariate that is unrelated to its error.",
                remedy,
            )


def refuse_recodings(spec: Specification) -> None:
    """Refuse a column that recodes one response and is a regressor of another, or of the copula."""
    for j, response in enumerate(spec.responses):
        remedy = (
            f"Write {response!r} itself in its place, inside C() or I() if need be, and only in the "
            "equations of other responses; or give copula='independence'."
        )
        if not spec.margins[j].support.discrete:
            remedy += f" If it is a cause of {response!r}, or trends with it, add it to that equation too."
        refuse_recoding(spec, j, variables_of([e for e in spec.equations if e.position != j]), remedy)
