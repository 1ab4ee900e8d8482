"""Stars for significance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.arguments import as_list, checked_level
from copmodels.errors import InputError
from copmodels.reporting.document.blocks import Tabular

LEVELS = (0.05, 0.01, 0.001)
MOST_STARS = 4


def checked_levels(levels: object) -> tuple[float, ...]:
    """Return a user's thresholds, the largest first."""
    distinct = {checked_level(level, "A threshold for stars") for level in as_list(levels)}
    if not 1 <= len(distinct) <= MOST_STARS:
        raise InputError(f"Stars need 1 to {MOST_STARS} thresholds, such as [0.1, 0.05, 0.01].")
    return tuple(sorted(distinct, reverse=True))


def pvalues_of(table: Tabular) -> np.ndarray:
    """Return the p-value of each cell that is a tested estimate, and NaN for the others."""
    if table.pvalues is not None:
        return table.pvalues.to_numpy(float)
    frame, found = table.frame, np.full(table.frame.shape, np.nan)
    keys = [key if frame.columns.nlevels > 1 else (key,) for key in frame.columns]
    for position, (*spanners, name) in enumerate(keys):
        if name == "estimate" and (test := (*spanners, "pvalue")) in keys:
            found[:, position] = pd.to_numeric(frame.iloc[:, keys.index(test)], errors="coerce")
    return found


def marks(table: Tabular) -> list[list[str]]:
    """Return the stars of each cell: one for each threshold that its unrounded p-value is under."""
    counts = (pvalues_of(table)[..., None] < np.array(table.stars)).sum(axis=-1)
    return [["*" * count for count in row] for row in counts.tolist()]


def legend(levels: Sequence[float]) -> str:
    """Return the note that explains the stars."""
    return "; ".join(f"{'*' * count} p < {level:g}" for count, level in enumerate(levels, start=1)) + "."
