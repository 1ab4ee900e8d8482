"""Copula path analysis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from copmodels import copulas
from copmodels import margins as margin_families
from copmodels.arguments import checked_count
from copmodels.engine.covariance import Covariance
from copmodels.engine.stages import Settings
from copmodels.errors import FormulaError, InputError, choose
from copmodels.fitted.families import families_state, find_name, one_each, restore_families
from copmodels.fitted.specification import Specification
from copmodels.formula import Environment, Sample, parse_formula
from copmodels.formula.grammar import GeneratedText
from copmodels.models.base import Model, read_sample
from copmodels.models.path import prediction as path_prediction
from copmodels.models.path.estimators import PathFitter
from copmodels.models.path.fit import PathFit
from copmodels.models.path.results import PathResults
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.structure import Structure


def _specify(sample: Sample, margins: Any, copula: Any) -> PathSpecification:
    """Return the path model of the equations of a sample's responses."""
    text = GeneratedText(
        " | ".join(f"{response.code} ~ {response.rhs}" for response in sample.formula.responses)
    )
    diagram = parse_formula(text, (), ())
    structure = Structure(diagram)
    names = [structure.names[v] for v in structure.written]
    if isinstance(margins, Mapping):
        margins = {names[find_name(key, names, "variable")]: value for key, value in margins.items()}
    chosen = one_each(margins, names, "margins", "empirical")
    in_order = [margin_families.get(chosen[i]) for i in np.argsort(structure.written)]
    return PathSpecification(sample, diagram, in_order, copulas.get(copula))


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
        endog: Any,
        exog: Any = None,
        margins: Any = "empirical",
        copula: Any = "gaussian",
        *,
        freq_weights: Any = None,
        sample_weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> None:
        extras = {"freq_weights": freq_weights, "sample_weights": sample_weights}
        sample = read_sample(
            endog, exog, None, margins, copula, subset=subset, missing=missing, extras=extras
        )
        for label in sample.formula.parts:
            raise FormulaError(
                f"The part {label!r} has no place in a path model, whose margins and copula are the same in "
                "every row. Remove it, or use cm.copreg."
            )
        self._adopt(_specify(sample, margins, copula))

    def _adopt(self, spec: PathSpecification) -> None:
        super().__init__(spec)
        self.formula, self.copula = spec.diagram.text, spec.chosen

    @classmethod
    def of(cls, spec: Any) -> Self:
        model = cls.__new__(cls)
        model._adopt(spec)
        return model

    def _names(self) -> list[str]:
        return list(self.spec.labels)

    def fit(self, cov_type: str = "nonrobust", maxiter: int = 100, disp: Any = None) -> PathResults:
        """Fit each margin and then the copula. Normal margins with a Gaussian copula have a closed form.

        Parameters
        ----------
        cov_type : {"nonrobust", "HC0"}
            Either allows for the estimated margins. With an empirical margin or sampling weights it is
            always the sandwich. For clustered or serial rows, use the results' ``bootstrap``.
        maxiter : int
            Newton iterations for each stage.
        disp : optional
            Accepted as in statsmodels. A fit prints nothing.

        Returns
        -------
        PathResults
        """
        robust = choose("cov_type", cov_type, ("nonrobust", "HC0")) == "HC0"
        fit = PathFit.estimated(self.spec, robust, checked_count(maxiter, "maxiter", 0))
        return PathResults(self, fit)._warned()

    def predict(
        self,
        params: Any,
        exog: Any = None,
        which: str | None = None,
        q: float | None = None,
        given: Any = None,
        response: Any = None,
    ) -> pd.DataFrame:
        """Return the predictions of `PathResults.predict` at any parameters."""
        spec, coefs = self.spec, self.spec.coefs_of(params)
        if np.isnan(coefs).any():
            raise InputError("These parameters are outside the model: they imply no valid distribution.")
        estimate = PathFitter(spec.likelihood, spec.data, Settings(), coefs).estimate
        fit = PathFit(spec, estimate, Settings(), Covariance())
        return path_prediction.predict(fit, exog, which, q, given, response)

    def loglike(self, params: Any) -> float:
        coefs = self.spec.coefs_of(params)
        return -np.inf if np.isnan(coefs).any() else super().loglike(coefs)

    def loglikeobs(self, params: Any) -> np.ndarray:
        return super().loglikeobs(self.spec.coefs_of(params))

    def _chain(self, params: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the engine's coefficients, and the derivatives of the free ones by the parameters."""
        coefs = self.spec.coefs_of(params)
        return coefs, np.linalg.inv(self.spec.slopes(self.spec.shown, coefs))

    def score(self, params: Any) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score(coefs)[self.spec.free] @ slopes

    def score_obs(self, params: Any) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score_obs(coefs)[:, self.spec.free] @ slopes

    def hessian(self, params: Any) -> np.ndarray:
        spec, (coefs, slopes), score = self.spec, self._chain(params), self.score(params)
        # Away from a maximum, the curvature of the map between the two sets of parameters counts too.
        bend = spec.slopes(
            lambda batch: np.array([score @ spec.slopes(spec.shown, at, 1e-4) for at in batch]), coefs, 1e-4
        )
        inner = super().hessian(coefs)[np.ix_(spec.free, spec.free)] - 0.5 * (bend + bend.T)
        return slopes.T @ inner @ slopes

    def to_state(self) -> dict[str, Any]:
        spec = self.spec
        return {"sample": spec.sample.to_state(), "diagram": spec.diagram.text} | families_state(
            spec.margins, spec.chosen
        )

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], environment: Environment | None = None, families: Any = None
    ) -> Self:
        sample = Sample.from_state(state["sample"], environment)
        diagram = parse_formula(GeneratedText(state["diagram"]), (), ())
        return cls.of(PathSpecification(sample, diagram, *(families or restore_families(state))))


PathResults.model_class = PathModel


def path_model_of(spec: Specification, margins: Any = "empirical", copula: Any = "gaussian") -> PathResults:
    """Fit the path model of a regression's responses and their regressors, on its rows and weights."""
    model = PathModel.of(_specify(spec.sample, margins, copula))
    return PathResults(model, PathFit.estimated(model.spec))._warned()
