"""Panels of two responses against each other, one for each setting of the covariates."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import covariates_of
from copmodels.predict.profiles import Profile, typical_rows
from copmodels.predict.scenario import Scenario
from copmodels.reporting.figures.axes import HELD, spelled
from copmodels.reporting.figures.canvas import Canvas, chosen_pairs, drawn_rows
from copmodels.reporting.labels import Labels
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Surface
from copmodels.reporting.wording import joined, only_if

Settings: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame | None
"""Values of some covariates."""


def read_settings(at: Mapping[str, ArrayLike] | pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of a user's settings."""
    try:
        columns = np.broadcast_arrays(*(np.atleast_1d(at[name]) for name in at))
        settings = pd.DataFrame(dict(zip(at, columns)))
    except (TypeError, ValueError, LookupError) as error:
        raise InputError("at must map covariates to values, such as {'age': [20, 40, 60]}.") from error
    if not 1 <= len(settings) <= 12 or settings.isna().any(axis=None):
        raise InputError("at must hold from 1 to 12 settings of the covariates, with no missing value.")
    return settings


def setting_names(settings: pd.DataFrame, labels: Labels) -> list[str]:
    """Return the title of each setting."""
    return [
        ", ".join(f"{labels(name)} = {spelled(settings[name].iloc[i])}" for name in settings)
        for i in range(len(settings))
    ]


class PairPanels:
    """The panels of the pair that a user names, at their settings or else along the leading covariate.

    Attributes
    ----------
    pair : pair of int
    note : str
        What a caption says of the rows.
    """

    def __init__(self, model: FittedModel, pair: Sequence[str] | None, at: Settings) -> None:
        self.model, spec = model, model.spec
        (self.pair,), left_out = chosen_pairs(spec, pair, 1)
        if spec.panel is not None:
            raise UnsupportedError(
                "Contours are drawn for two responses, and here the copula joins the rows of one.",
                "plot_copula() draws the copula of two rows.",
            )
        used = covariates_of([*spec.dependence, *(e for j in self.pair for e in spec.of_response(j))])
        rows, sampled = drawn_rows(model)
        self._values = np.vstack([rows.spec.data.responses[j].values for j in self.pair])
        # For each panel, the rows that it shows.
        self._nearest: np.ndarray | None = None
        if at is not None:
            self._settings = read_settings(at)
        elif used:
            first = spec.data.responses[self.pair[0]].values[0]
            profile = Profile.of_dependence(model) or Profile.leading(model, used, first)
            self._settings = pd.DataFrame({profile.name: profile.landmarks})
            if len(used) == 1:
                centres = profile.positions(profile.landmarks)
                gaps = np.abs(profile.positions(rows.spec.frame[profile.name]) - centres[:, None])
                self._nearest = gaps == (0 if profile.levels else gaps.min(axis=0))
        else:
            self._settings, self._nearest = pd.DataFrame(index=[0]), np.full((1, rows.spec.nobs), True)
        has_points = self._nearest is not None
        self.note = joined(
            only_if(len(used) > self._settings.shape[1], HELD),
            only_if(has_points and bool(used), "Each row of the data is drawn in the panel nearest to it."),
            left_out,
            only_if(has_points, sampled),
        )

    @property
    def scenarios(self) -> list[Scenario]:
        """The one row of each panel."""
        frame = typical_rows(self.model.spec, self._settings)
        return [Scenario(self.model, frame.iloc[[i]]) for i in range(len(frame))]

    def draw(
        self, canvas: Canvas, surfaces: Sequence[Surface], named: Mapping[float, str] | None = None
    ) -> Figure:
        """Draw each panel's surface over its rows: at some `named` heights, or else as a density."""
        first, second = (canvas.labels(self.model.spec.responses[j]) for j in self.pair)
        titles = setting_names(self._settings, canvas.labels)
        with canvas.panels(len(surfaces)) as (figure, axes):
            for i, (ax, surface) in enumerate(zip(axes, surfaces)):
                points = None if self._nearest is None else tuple(self._values[:, self._nearest[i]])
                painters.contours(
                    ax, [surface], levels=named, points=points, title=titles[i], xlabel=first, ylabel=second
                )
            framing.share_limits(axes)
        return figure
