"""Where a figure goes, and which responses, pairs and rows it shows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from copmodels.errors import InputError
from copmodels.fitted.families import find_name
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.inference.diagnostics import read_pair
from copmodels.inference.goodness import tested_pairs
from copmodels.predict.dependence import distinct_pairs
from copmodels.reporting.labels import Labels
from copmodels.reporting.plotting.painters import MAX_POINTS
from copmodels.reporting.plotting.style import panels

MAX_PANELS = 9
Item = TypeVar("Item")


@dataclass(frozen=True)
class Canvas:
    """The caller's axes, if any; labels; whether a new figure shows on screen; and the level of bands."""

    ax: Any = None
    labels: Labels = field(default_factory=Labels)
    pyplot: bool = False
    alpha: float = 0.05

    def panels(self, count: int, **layout: Any) -> AbstractContextManager[tuple[Any, list[Any]]]:
        """Return `style.panels` on this canvas."""
        return panels(count, self.ax, pyplot=self.pyplot, **layout)

    def pair_name(self, spec: Specification, pair: tuple[int, int]) -> str:
        """Return "a and b"."""
        return " and ".join(self.labels(spec.responses[j]) for j in pair)


def first_few(items: Sequence[Item], plural: str, most: int = MAX_PANELS) -> tuple[list[Item], str]:
    """Return the items that fit in a figure, and a sentence if some do not."""
    note = f"The figure shows {most} of the {len(items):,} {plural}." if len(items) > most else ""
    return list(items[:most]), note


def chosen_responses(
    spec: Specification, names: Any, suitable: Sequence[int] | None = None
) -> tuple[list[int], str]:
    """Return the responses that a user names, or else the first few of the `suitable` ones."""
    if names is not None:
        return [find_name(name, spec.responses) for name in np.atleast_1d(names).tolist()], ""
    return first_few(range(len(spec.responses)) if suitable is None else suitable, "responses")


def chosen_pairs(fit: Fit, pair: Any, most: int) -> tuple[list[tuple[int, int]], str]:
    """Return the pair that a user names, or else the first few."""
    dim = len(fit.spec.responses)
    distinct_pairs(fit.spec)
    if pair is None:
        total = dim * (dim - 1) // 2
        pairs = tested_pairs(dim)[:most]
        return pairs, f"The figure shows {len(pairs)} of the {total:,} pairs." * (len(pairs) < total)
    if np.shape(pair) != (2,) or len(set(found := read_pair(fit, pair))) < 2:
        raise InputError(f"pair must name two different responses, not {pair!r}.")
    return [found], ""


def equally_weighted(fit: Fit, most: int = MAX_POINTS) -> tuple[Fit, str]:
    """Return the same estimate on at most `most` rows of equal weight, and a sentence on how they were drawn.

    Sampling weights give as many rows as they are worth (Kish), so that reference bands keep their meaning.
    """
    spec, weights = fit.spec, fit.spec.weights
    if weights is None:
        if spec.data.nobs <= most:
            return fit, ""
        rows = np.sort(np.random.default_rng(0).choice(spec.data.nobs, most, replace=False))
        note = f"Drawn from a random sample of {most:,} of the {spec.data.nobs:,} rows."
    else:
        worth = weights.sum() ** 2 / (weights**2).sum()
        size = min(round(worth if spec.sampled else max(spec.count, worth)), most)
        rows = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(size) + 0.5) / size)
        note = f"Drawn from {size:,} rows taken in proportion to their weights."
    thinned = Specification(spec.sample, spec.margins, spec.family, rows)
    return Fit(thinned, fit.estimate, fit.settings, fit.choice, fit.cov), note


def representative(params: Sequence[Any], most: int) -> list[np.ndarray]:
    """Return at most `most` rows' parameters, spread evenly through the first that varies, as flat arrays."""
    columns = [np.ravel(values) for values in np.broadcast_arrays(*params)]
    varied = [column for column in columns if np.ptp(column) != 0]
    if not varied:
        return [column[:1] for column in columns]
    order = np.argsort(varied[0], kind="stable")
    size = min(len(order), most)
    return [column[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]] for column in columns]
