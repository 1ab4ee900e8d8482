"""Copula path analysis."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Names, checked_count
from copmodels.errors import FormulaError, InputError, UnavailableError
from copmodels.fitted.families import CopulaLike, Families, MarginLike, OneEach, families_state
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula import Environment, Sample, frame_from_arrays, prepare
from copmodels.formula.source import DataLike
from copmodels.formula.state import State
from copmodels.models.base import Arrays, ByRow, Designs, FormulaInput, Model, Subset, read_sample
from copmodels.models.path import prediction
from copmodels.models.path.choice import refuse_undecided
from copmodels.models.path.diagram import Diagram, Links, refuse_labels, without_links
from copmodels.models.path.grouped_results import GroupedResults
from copmodels.models.path.groups import GroupedFit
from copmodels.models.path.joint.conditional import JointRegression
from copmodels.models.path.joint.specification import JointSpecification
from copmodels.models.path.reading import FITS, estimated, on_covariates, specify
from copmodels.models.path.results import PathResults
from copmodels.models.path.specification import PathSpecification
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
        "empirical" allows for any increasing transform, and gives thresholds to a variable with many ties,
        unless the data favour its own numbers and no dict or list names it. "normal" is the classical model;
        "ordinal" asks for thresholds. A model of numeric variables alone
        also takes any continuous family. A list follows the order in which the variables first appear; a
        dict leaves the others empirical.
    copula : str or Copula
        "gaussian" or, for numeric variables alone, "t". Any other family joins every pair alike, and so
        cannot leave paths out.
    by : str or array-like, optional
        Each row's group. The diagram is then fitted to each.
    freq_weights, sample_weights, subset, missing : optional
        As in `CopulaRegression`.

    Attributes
    ----------
    by : str or None
        The column that holds the groups, if one was named.
    """

    spec: PathSpecification
    by: str | None = None

    def __init__(
        self,
        endog: Arrays,
        exog: Designs = None,
        margins: OneEach[MarginLike] = "empirical",
        copula: CopulaLike = "gaussian",
        *,
        by: ByRow = None,
        freq_weights: ByRow = None,
        sample_weights: ByRow = None,
        subset: Subset = None,
        missing: str | None = None,
    ) -> None:
        extras = {"freq_weights": freq_weights, "sample_weights": sample_weights, "by": by}
        links: Links = {}
        if isinstance(endog, FormulaInput) and isinstance(endog.text, str):
            text, links = without_links(endog.text)
            endog = endog._replace(text=text)
        way = "drop" if missing is None else missing
        try:
            sample = read_sample(
                endog, exog, margins=margins, copulas=copula, subset=subset, missing=way, weights=extras
            )
        except InputError as error:
            if isinstance(endog, FormulaInput) and isinstance(endog.text, str):
                refuse_labels(endog.text, error)
            raise
        if parts := list(sample.formula.parts):
            raise FormulaError(
                f"The part {parts[0]!r} has no place in a path model, whose margins and copula are the same "
                "in every row. Remove it, or use cm.copreg."
            )
        diagram = Diagram.of(sample.formula, links)
        if missing in (None, "available") and (sample.n_dropped or sample.presence.unseen):
            # A row has a response even if it lacks a mediator. With none, it still shows how covariates vary.
            source = (
                endog
                if isinstance(endog, FormulaInput)
                else FormulaInput(*frame_from_arrays(endog, exog, {}), None)
            )
            formula = on_covariates(diagram)
            sample = prepare(
                formula,
                source.data,
                source.environment,
                subset=subset,
                missing=missing,
                extras=extras,
                keeps_empty=True,
            )
        self.by = by if isinstance(by, str) else None
        super().__init__(specify(sample, margins, copula, diagram))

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
    ) -> PathResults | GroupedResults:
        """Fit each margin and then the paths. Normal margins with a Gaussian copula are fitted by full ML.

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
        PathResults or, under ``by=``, GroupedResults
        """
        spec, covariance = read_covariance(self.spec, cov_type, cov_kwds)
        spec, maxiter = cast(PathSpecification, spec), checked_count(maxiter, "maxiter", 0)
        model = self if spec is self.spec else self.of(spec)
        model.by = self.by
        if "by" in spec.sample.extras:
            return GroupedResults(model, GroupedFit.estimated(spec, covariance, maxiter))._warned()
        refuse_undecided(fit := estimated(spec, covariance, maxiter))
        return PathResults(model, fit)._warned()

    @property
    def _joint(self) -> JointSpecification:
        """The specification, if its parameters give the data a likelihood."""
        if not isinstance(self.spec, JointSpecification) or "by" in self.spec.sample.extras:
            raise UnavailableError(
                "With covariates, thresholds, gaps, groups or a ~~, a path model's parameters are "
                "standardised paths, which alone give no likelihood. Use the results' llf and predict()."
            )
        return self.spec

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
        spec, coefs = self._joint, self._joint.coefs_of(params)
        if np.isnan(coefs).any():
            raise InputError("These parameters are outside the model: they imply no valid distribution.")
        return prediction.predict(
            spec, partial(JointRegression, FittedModel(spec, coefs)), exog, which, q, given, response
        )

    def loglike(self, params: ArrayLike) -> float:
        coefs = self._joint.coefs_of(params)
        return -np.inf if np.isnan(coefs).any() else super().loglike(coefs)

    def loglikeobs(self, params: ArrayLike) -> np.ndarray:
        return super().loglikeobs(self._joint.coefs_of(params))

    def _chain(self, params: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the engine's coefficients, and the derivatives of the free ones by the parameters."""
        coefs = self._joint.coefs_of(params)
        return coefs, np.linalg.inv(self._joint.estimand(self._joint.reported).tangent(coefs).slopes)

    def score(self, params: ArrayLike) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score(coefs)[self._joint.free] @ slopes

    def score_obs(self, params: ArrayLike) -> np.ndarray:
        coefs, slopes = self._chain(params)
        return super().score_obs(coefs)[:, self._joint.free] @ slopes

    def hessian(self, params: ArrayLike) -> np.ndarray:
        spec, (coefs, slopes), score = self._joint, self._chain(params), self.score(params)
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
        own = {"estimator": spec.tag, "by": self.by, **spec.diagram.to_state()}
        return super().to_state() | own | families_state(spec.margins, spec.chosen)

    @classmethod
    def _specification(cls, sample: Sample, families: Families, state: State) -> Specification:
        kind = {kind.tag: kind for kind in FITS}[state.get("estimator", JointSpecification.tag)]
        margins = {outcome.name: margin for outcome, margin in zip(sample.outcomes, families[0])}
        return kind(sample, Diagram.from_state(state), margins, families[1])

    @classmethod
    def from_state(
        cls, state: State, environment: Environment | None = None, families: Families | None = None
    ) -> Self:
        model = super().from_state(state, environment, families)
        model.by = state.get("by")
        return model

    def own_code(self) -> tuple[Environment, Families | None]:
        environment, families = super().own_code()
        return environment, families and (families[0], self.spec.chosen)


PathResults._model_class = GroupedResults._model_class = PathModel
