"""The triangular root of a design's cross-product, and the collinearity that it reveals."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrf, dpotrf, dtrcon

from copmodels.errors import DataError
from copmodels.formula.limits import quoted, quoted_list

_BLOCK_ROWS = 4096
# The share of a column's length that must be its own. A cubic in calendar years has about 1e-8.
_TOLERANCE = 1e-11
# The least reciprocal condition number of a root that is found from the cross-product.
_DISTINCT = 5e-3


@np.errstate(all="ignore")
def _by_cholesky(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray | None:
    """Return the same root in half the time, if the columns are so distinct that squaring loses little."""
    cross = matrix.T @ matrix + np.diag(diagonal)
    lengths = np.sqrt(cross.diagonal())
    root, failure = dpotrf(cross / lengths / lengths[:, None])
    is_sound = not failure and np.all(np.abs(np.log10(lengths)) < 100) and dtrcon(root)[0] > _DISTINCT
    return root * lengths if is_sound else None


def triangular_root(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Return the upper-triangular R with R'R = X'X + diag(`diagonal`), by QR on blocks of rows."""
    n, k = matrix.shape
    if k and n > _BLOCK_ROWS and (root := _by_cholesky(matrix, diagonal)) is not None:
        return root
    root = np.diag(np.sqrt(diagonal))
    step = max(_BLOCK_ROWS, 4 * k)
    for start in range(0, n if k else 0, step):
        block = matrix[start : start + step]
        stacked = np.empty((k + len(block), k), order="F")
        stacked[:k], stacked[k:] = root, block
        root = np.triu(dgeqrf(stacked, lwork=64 * k, overwrite_a=True)[0][:k])
    return root * np.where(root.diagonal() < 0, -1.0, 1.0)[:, None]


def refuse_collinear(root: np.ndarray, names: Sequence[str], where: str) -> None:
    """Raise if a column is a combination of earlier ones, whatever their scales."""
    lengths = np.hypot.reduce(root, axis=0, initial=0.0)
    if not np.isfinite(lengths).all():
        raise DataError(
            f"{quoted(names[int(np.isfinite(lengths).argmin())])}{where} is too large. Rescale it."
        )
    dependent = np.flatnonzero(root.diagonal() <= _TOLERANCE * lengths)
    if not dependent.size:
        return
    j = int(dependent[0])
    if lengths[j] == 0:
        raise DataError(
            f"The column {quoted(names[j])}{where} is zero in every row used. Remove the term, or merge "
            "levels if no row has this combination."
        )
    weights = solve_triangular(root[:j, :j] / lengths[:j], root[:j, j] / lengths[j])
    partners = [name for name, weight in zip(names, weights) if abs(weight) > 1e-7]
    if partners == ["Intercept"]:
        raise DataError(
            f"The column {quoted(names[j])}{where} is constant in the rows used, so it is collinear with "
            "the 'Intercept'. Remove it."
        )
    is_spline = names[j].startswith(("cr(", "cc(")) and "constraints" not in names[j]
    raise DataError(
        f"The column {quoted(names[j])}{where} is collinear with {quoted_list(partners)}: it is an exact "
        "combination of them. Remove one of these terms."
        + (' cr() and cc() hold a constant unless given constraints="center".' if is_spline else "")
        + (
            " te() includes both main effects."
            if any(n.startswith("te(") for n in [names[j], *partners])
            else ""
        )
    )
