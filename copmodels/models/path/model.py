"""Copula path analysis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Names, checked_count
from copmodels.errors import FormulaError, InputError
from copmodels.fitted.families import (
    CopulaLike,
    Families,
    MarginLike,
    OneEach,
    families_state,
)
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula import Sample, parse_formula
from copmodels.formula.grammar import GeneratedText
from copmodels.formula.source import DataLike
from copmodels.formula.state import State
from copmodels.models.base import Arrays, ByRow, Designs, Model, Subset, read_sample
from copmodels.models.path import prediction
from copmodels.models.path.fit import PathFit
from copmodels.models.path.results import PathResults
from copmodels.models.path.specification import PathSpecification, specify
from copmodels.models.settings import read_covariance


class PathModel(Model):
    """A recursive system of equations, all of whose variables are joined by one copula.

    `copmodels.pathmodel` builds it from a formula, such as ``"m ~ x | y ~ m + x"``.

    Parameters
    ----------
    endog : array-like, shape (n,) or (n, responses)
    exog : array-like or list of them
        The regressors of every response, or of each. A column of ones is ignored.
    margins : str or Margin, or a list or dict of them by variable
        "empirical", which uses ranks, or any continuous family. A list follows the order in which the
        variables first appear; a dict leaves the others empirical.
    copula : str or Copula
        "gaussian" or "t". Any other family joins every pair alike, and so cannot leave paths out.
    freq_weights, sample_weights, subset, missing : optional
        As in `CopulaRegression`.
    """

    spec: PathSpecification

    def __init__(
        self,
        endog: Arrays,
        exog: Designs = None,
        margins: OneEach[MarginLike] = "empirical",
        copula: CopulaLike = "gaussian",
        *,
        freq_weights: ByRow = None,
        sample_weights: ByRow = None,
        subset: Subset = None,
        missing: str = "drop",
    ) -> None:
        weights = {"freq_weights": freq_weights, "sample_weights": sample_weights}
        sample = read_sample(
            endog, exog, margins=margins, copulas=copula, subset=subset, missing=missing, weights=weights
        )
        if parts := list(sample.formula.parts):
            raise FormulaError(
                f"The part {parts[0]!r} has no place in a path model, whose margins and copula are the same "
                "in every row. Remove it, or use cm.copreg."
            )
        super().__init__(specify(sample, margins, copula))

    def _adopt(self, spec: Specification) -> None:
        super()._adopt(spec)
        self.formula, self.copula = self.spec.diagram.text, self.spec.chosen

    def _names(self) -> list[str]:
        return [key.name for key in self.spec.reported_keys]

    def fit(
        self,
        cov_type: str = "nonrobust",
        maxiter: int = 100,
        disp: object = None,
        *,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> PathResults:
        """Fit each margin and then the copula. Normal margins with a Gaussian copula have a closed form.

        Parameters
        ----------
        cov_type, cov_kwds : optional
            As in `CopulaRegression.fit`. Each allows for the estimated margins. With an empirical margin or
            sampling weights, the default is a sandwich.
        maxiter : int
            Newton iterations for each stage.
        disp : optional
            Accepted as in statsmodels. A fit prints nothing.

        Returns
        -------
        PathResults
        """
        spec, covariance = read_covariance(self.spec, cov_type, cov_kwds)
        fit = PathFit.estimated(
            cast(PathSpecification, spec), covariance, checked_count(maxiter, "maxiter", 0)
        )
        return PathResults(self if spec is self.spec else self.of(spec), fit)._warned()

    def predict(
        self,
        params: ArrayLike,
        exog: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Names = None,
        response: Names = None,
    ) -> pd.DataFrame:
        """Return the predictions of `PathResults.predict` at any parameters."""
        spec, coefs = self.spec, self.spec.coefs_of(params)
        if np.isnan(coefs).any():
            raise InputError("These parameters are outside the model: they imply no valid distribution.")
        return prediction.predict(spec, FittedModel(spec, coefs), exog, which, q, given, response)

    def loglike(self, params: ArrayLike) -> float:
        coefs = self.spec.coefs_of(params)
        return -np.inf if np.isnan(coefs).any() else super().loglike(coefs)

    def loglikeobs(self, params: ArrayLike) -> np.ndarray:
        return super().loglikeobs(self.spec.coefs_of(params))

    def _chain(self, params: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the engine's coefficients, and the derivatives of the free ones by the parameters."""
        coefs = self.spec.coefs_of(params)
        return coefs, np.linalg.inv(self.spec.estimand(self.spec.reported).tangent(coefs).slopes)

    def score(self, params: ArrayLike) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score(coefs)[self.spec.free] @ slopes

    def score_obs(self, params: ArrayLike) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score_obs(coefs)[:, self.spec.free] @ slopes

    def hessian(self, params: ArrayLike) -> np.ndarray:
        spec, (coefs, slopes), score = self.spec, self._chain(params), self.score(params)
        # Away from a maximum, the curvature of the map between the two sets of parameters counts too.
        reported = spec.estimand(spec.reported, 1e-4)
        along = spec.estimand(
            lambda batch: np.array([score @ reported.tangent(at).slopes for at in batch]), 1e-4
        )
        bend = along.tangent(coefs).slopes
        inner = super().hessian(coefs)[np.ix_(spec.free, spec.free)] - 0.5 * (bend + bend.T)
        return slopes.T @ inner @ slopes

    def to_state(self) -> dict[str, object]:
        spec = self.spec
        return super().to_state() | {"diagram": spec.diagram.text} | families_state(spec.margins, spec.chosen)

    @classmethod
    def _specification(cls, sample: Sample, families: Families, state: State) -> Specification:
        return PathSpecification(sample, parse_formula(GeneratedText(state["diagram"]), (), ()), *families)


PathResults._model_class = PathModel
