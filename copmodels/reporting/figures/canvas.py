"""Where a figure goes, and which responses, pairs and rows it shows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from copmodels.arguments import Names, as_list, checked_level
from copmodels.copulas.base import Pair
from copmodels.fitted.families import find_name
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.predict.dependence import read_pair, require_dependence, tested_pairs
from copmodels.reporting.labels import GivenLabels, Labels
from copmodels.reporting.plotting.painters import MAX_POINTS
from copmodels.reporting.plotting.style import panels
from copmodels.reporting.wording import only_if

MAX_PANELS = 9
Item = TypeVar("Item")
Panels: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None
"""The caller's own Axes, one for each panel."""


@dataclass(frozen=True)
class Canvas:
    """The caller's axes, if any; labels; whether a new figure shows on screen; and the level of bands."""

    ax: Panels = None
    labels: Labels = field(default_factory=Labels)
    pyplot: bool = False
    alpha: float = 0.05

    def panels(
        self, count: int, columns: int | None = None, height: float | None = None
    ) -> AbstractContextManager[tuple[Figure, list[Axes]]]:
        """Return `style.panels` on this canvas."""
        return panels(count, self.ax, pyplot=self.pyplot, columns=columns, height=height)


def on_screen(ax: Panels, labels: GivenLabels = None, alpha: float = 0.05) -> Canvas:
    """Return the canvas of a figure that a user asks for."""
    return Canvas(ax, Labels(labels), True, checked_level(alpha, "alpha"))


def first_few(items: Sequence[Item], plural: str, most: int = MAX_PANELS) -> tuple[list[Item], str]:
    """Return the items that fit in a figure, and a sentence if some do not."""
    return list(items[:most]), only_if(
        len(items) > most, f"The figure shows {most} of the {len(items):,} {plural}."
    )


def chosen_responses(
    spec: Specification, names: Names, suitable: Sequence[int] | None = None
) -> tuple[list[int], str]:
    """Return the responses that a user names, or else the first few of the `suitable` ones."""
    if names is not None:
        return [find_name(name, spec.responses) for name in as_list(names)], ""
    return first_few(range(len(spec.responses)) if suitable is None else suitable, "responses")


def chosen_pairs(spec: Specification, pair: Sequence[str] | None, most: int) -> tuple[list[Pair], str]:
    """Return the pair that a user names, or else the first few."""
    if pair is not None:
        return [read_pair(spec, pair)], ""
    require_dependence(spec)
    dim = len(spec.members)
    pairs, total = (
        [pair for pair in tested_pairs(spec.copula, dim) if not spec.copula.given(pair)][:most],
        len(spec.copula.pairs(dim)),
    )
    return pairs, only_if(len(pairs) < total, f"The figure shows {len(pairs)} of the {total:,} pairs.")


def sampling_note(model: FittedModel, thinned: FittedModel) -> str:
    """Say how the rows of `thinned` were taken from a model's, unless they are the same."""
    if model.spec.weights.values is not None:
        return f"Drawn from {thinned.spec.nobs:,} rows taken in proportion to their weights."
    return only_if(
        thinned is not model,
        f"Drawn from a random sample of {thinned.spec.nobs:,} of the {model.spec.nobs:,} rows.",
    )


def drawn_rows(model: FittedModel, most: int = MAX_POINTS) -> tuple[FittedModel, str]:
    """Return the model on at most `most` rows of equal weight, and a sentence on how they were taken."""
    thinned = model.equally_weighted(most)
    return thinned, sampling_note(model, thinned)
