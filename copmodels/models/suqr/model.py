"""Bayesian copula seemingly unrelated quantile regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels import margins
from copmodels.arguments import Seed, generator
from copmodels.engine.objective import Objective
from copmodels.errors import choose
from copmodels.fitted.defaults import checked_specification, refuse_two_values
from copmodels.fitted.families import CopulaLike, OneEach, one_each
from copmodels.fitted.specification import Specification
from copmodels.formula import Sample
from copmodels.formula.source import DataLike
from copmodels.models.base import Arrays, Designs, Model, Subset, read_sample
from copmodels.models.conditional import predicted_at
from copmodels.models.settings import read_covariance
from copmodels.models.suqr.posterior import KINDS
from copmodels.models.suqr.priors import Prior, read_prior
from copmodels.models.suqr.results import SUQRResults
from copmodels.models.suqr.sampling import read_schedule, sample_posterior, with_enough_knots

CHAINS = 8


def quantile_specification(sample: Sample, q: OneEach[float], copula: CopulaLike | None) -> Specification:
    """Return the specification of each response's quantile at its level."""
    levels = one_each(q, [outcome.name for outcome in sample.outcomes], "q", 0.5)
    for outcome in sample.outcomes:
        refuse_two_values(outcome, "quantile regression", "Use cm.copreg with the margin 'bernoulli'.")
    return checked_specification(sample, [margins.get("ald", q=level) for level in levels], copula)


class SUQR(Model):
    """Quantile regressions of several responses, whose errors are joined by a copula.

    `copmodels.suqr` builds it from a formula. Its `loglike` is that of asymmetric Laplace errors under the
    copula.

    Parameters
    ----------
    endog : array-like, shape (n,) or (n, responses)
    exog : array-like or list of them, optional
        The design of every response, or of each. As in statsmodels, no intercept is added.
    q : float, or a list or dict of them by response
        The quantile level.
    copula : str or Copula, optional
        By default Gaussian, as in `CopulaRegression`. ``"independence"`` gives the conventional model.
    parts : dict, optional
        The designs of other parameters, by label, as in ``{"theta": z, "sigma(y1)": w}``.
    subset : array-like, optional
        A boolean mask or index labels.
    missing : {"drop", "raise"}, optional
        By default rows are dropped, unless their lack of one response plainly depends on another.
    """

    def __init__(
        self,
        endog: Arrays,
        exog: Designs = None,
        q: OneEach[float] = 0.5,
        copula: CopulaLike | None = None,
        *,
        parts: Mapping[str, Arrays | None] | None = None,
        subset: Subset = None,
        missing: str | None = None,
    ) -> None:
        sample = read_sample(
            endog, exog, parts, margins="ald", copulas=copula, subset=subset, missing=missing
        )
        super().__init__(quantile_specification(sample, q, copula))

    @property
    def q(self) -> pd.Series:
        """Each response's quantile level."""
        return pd.Series({name: margin.q for name, margin in self.margins.items()}, name="q")

    def _objective(self, params: ArrayLike) -> tuple[Objective, np.ndarray]:
        return self.spec.likelihood.joint(self.spec.data), self.spec.coordinates.read(params)[None]

    def fit(
        self,
        posterior: str = "calibrated",
        prior: str | Prior | None = None,
        draws: int | None = None,
        chains: int = CHAINS,
        rng: Seed = None,
        progress: bool | None = None,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> SUQRResults:
        """Draw from the posterior.

        Parameters
        ----------
        posterior : {"calibrated", "joint"}
            The calibrated posterior's intervals cover whatever the errors' distribution. The joint one is
            narrower, but biased unless the errors are asymmetric Laplace.
        prior : {"default", "weak", "diffuse", "informative"} or Prior, optional
            The default is weak and scales with the data. The other presets do not scale.
        draws : int, optional
            Draws kept from each chain. By default, as many as bring every R-hat under 1.01 and every bulk
            effective sample size over 1,000, up to a cap.
        chains : int
        rng : int or Generator, optional
        progress : bool, optional
            Whether to show a progress bar.
        cov_type, cov_kwds : optional
            What the calibrated posterior assumes of the rows, as in `CopulaRegression.fit`: "cluster" and
            "HAC" allow for clustered and serial ones.

        Returns
        -------
        SUQRResults
        """
        kind, schedule = choose("posterior", posterior, KINDS), read_schedule(draws, chains, progress)
        spec, covariance = read_covariance(self.spec, cov_type, cov_kwds)
        spec = with_enough_knots(spec)
        drawn = sample_posterior(
            spec, kind, read_prior(prior), schedule, generator(rng), covariance=covariance
        )
        return SUQRResults(self if spec is self.spec else self.of(spec), drawn)._warned()

    def predict(self, params: ArrayLike, exog: DataLike | None = None) -> pd.DataFrame:
        """Return each response's quantile at any coefficients."""
        return predicted_at(self.spec, params, exog)


SUQRResults._model_class = SUQR
