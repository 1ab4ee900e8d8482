"""Residuals beside what the model expects of them, as the arrays that figures draw."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import Seed
from copmodels.copulas.base import Pair
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import critical_value
from copmodels.inference.couples import pair_places
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import blockwise
from copmodels.predict.curves import representative

# A PP plot compares the copulas at this many rows, and contours on this grid of probabilities.
COMPARED_ROWS = 200
CONTOUR_GRID = np.linspace(0.001, 0.999, 26)


class Banded(NamedTuple):
    """Values `y` along `x`, and the band that chance allows."""

    x: np.ndarray
    y: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def normal_qq(scores: np.ndarray, ranks: np.ndarray, alpha: float) -> Banded:
    """Return the sorted scores at some `ranks`, counted from zero, against those of a normal sample."""
    n = len(scores)
    lower, upper = (
        special.ndtri(special.betaincinv(ranks + 1, n - ranks, p)) for p in (alpha / 2, 1 - alpha / 2)
    )
    return Banded(special.ndtri((ranks + 0.5) / n), np.sort(scores)[ranks], lower, upper)


def local_means(x: np.ndarray, scores: np.ndarray, alpha: float) -> Banded:
    """Return the mean residual in groups along x, with the interval that unit variance gives it."""
    groups = x if len(np.unique(x)) <= 8 else pd.qcut(x, int(np.clip(len(x) // 12, 2, 8)), duplicates="drop")
    grouped = pd.DataFrame({"x": x, "score": scores}).groupby(groups, observed=True)
    (centres, means), half = (
        grouped.mean().to_numpy().T,
        critical_value(alpha) / np.sqrt(grouped.size().to_numpy()),
    )
    return Banded(centres, means, means - half, means + half)


class CopulaAgreement:
    """The empirical copula of one pair's residuals, and the mean of the rows' fitted copulas."""

    def __init__(self, model: FittedModel, pair: Pair, rng: Seed) -> None:
        self._places, (_, self._copula, _) = pair_places(model, pair, rng)
        self.points = special.expit(self._places[0]), special.expit(self._places[1])

    @quiet
    def _at(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (copula, params), (u, v) = self._copula, self._places
        a, b = (np.clip(values, -30, 30)[..., None] for values in (a, b))
        fitted = blockwise(
            lambda a, b, *p: copula.distribution([a, b], *p), a, b, *representative(params, 20)
        )
        return ((u <= a) & (v <= b)).mean(axis=-1), np.clip(fitted.mean(axis=-1), 0, 1)

    def pp(self, alpha: float) -> Banded:
        """Return the empirical copula against the fitted one, at rows spread over the data."""
        u, v = self._places
        some = np.lexsort([u, u + v])[np.unique(np.linspace(0, len(u) - 1, COMPARED_ROWS).astype(int))]
        empirical, fitted = self._at(u[some], v[some])
        empirical, fitted = empirical[np.argsort(fitted)], np.sort(fitted)
        half = critical_value(alpha) * np.sqrt(fitted * (1 - fitted) / len(u))
        return Banded(
            fitted, empirical, np.maximum(fitted - half, 0), np.minimum(fitted + half + 1 / len(u), 1)
        )

    def on_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the empirical and the fitted copula over `CONTOUR_GRID`."""
        return self._at(*np.meshgrid(*[special.logit(CONTOUR_GRID)] * 2))
