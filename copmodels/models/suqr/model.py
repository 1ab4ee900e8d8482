"""Bayesian copula seemingly unrelated quantile regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from copmodels import copulas as copula_families
from copmodels import margins
from copmodels.arguments import checked_count, generator
from copmodels.engine.mcmc.convergence import Schedule
from copmodels.engine.objective import Objective
from copmodels.errors import FitWarning, InputError, choose
from copmodels.fitted.families import one_each
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.formula import capture_environment
from copmodels.models.base import FormulaInput, Model, read_sample
from copmodels.models.conditional import Predicting, Prediction
from copmodels.models.frames import ResultFrame
from copmodels.models.suqr.posterior import KINDS, sample_posterior
from copmodels.models.suqr.priors import Prior, read_prior
from copmodels.models.suqr.results import SUQRResults
from copmodels.predict.scenario import Law
from copmodels.repetition import progress_bar

__all__ = ["SUQR", "Prior", "SUQRResults", "suqr_table"]

CHAINS = 8


def _specification(sample: Any, q: Any, copula: Any) -> Specification:
    levels = one_each(q, [outcome.name for outcome in sample.outcomes], "q", 0.5)
    return Specification(
        sample, [margins.get("ald", q=level) for level in levels], copula_families.get(copula)
    )


def _schedule(draws: int | None, chains: int, progress: bool | None) -> Schedule:
    # R-hat compares chains, and halves of each.
    length = None if draws is None else checked_count(draws, "draws", 10)
    return Schedule(checked_count(chains, "chains", 2), length, progress)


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
    copula : str or Copula
        ``"independence"`` gives the conventional model.
    parts : dict, optional
        The designs of other parameters, by label, as in ``{"theta": z, "sigma(y1)": w}``.
    subset : array-like, optional
        A boolean mask or index labels.
    missing : {"drop", "raise"}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        q: Any = 0.5,
        copula: Any = "gaussian",
        *,
        parts: Mapping[str, Any] | None = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> None:
        sample = read_sample(endog, exog, parts, "ald", copula, subset=subset, missing=missing)
        super().__init__(_specification(sample, q, copula))

    @property
    def q(self) -> pd.Series:
        """Each response's quantile level."""
        return pd.Series({name: margin.q for name, margin in self.margins.items()}, name="q")

    def _objective(self, params: Any) -> tuple[Objective, np.ndarray]:
        return self.spec.likelihood.joint(self.spec.data), self.spec.from_user(params)

    def fit(
        self,
        posterior: str = "calibrated",
        prior: str | Prior | None = None,
        draws: int | None = None,
        chains: int = CHAINS,
        rng: Any = None,
        progress: bool | None = None,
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
            By default a bar appears once a run has taken two seconds.

        Returns
        -------
        SUQRResults
        """
        kind, schedule = choose("posterior", posterior, KINDS), _schedule(draws, chains, progress)
        drawn = sample_posterior(self.spec, kind, read_prior(prior), schedule, generator(rng))
        return SUQRResults(self, drawn)._warned()

    def predict(self, params: Any, exog: Any = None) -> pd.DataFrame:
        """Return each response's quantile at any coefficients."""
        size = len(self.spec.names)
        fit = Fit.at(self.spec, self.spec.from_user(params), np.zeros((size, size)))
        return Prediction(Law(fit, exog), Predicting._uncertainty, None, None, None).predicted


SUQRResults.model_class = SUQR


def _several(given: Any, what: str) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if not listed:
        raise InputError(f"{what} is empty. Give at least one.")
    return listed


def _named_priors(priors: Any) -> dict[str, Prior]:
    if isinstance(priors, Mapping):
        return {str(name): read_prior(priors[name]) for name in _several(list(priors), "priors")}
    listed = map(read_prior, _several(priors, "priors"))
    return {repr(prior) if prior.name == "custom" else prior.name: prior for prior in listed}


def _table_row(results: SUQRResults) -> dict[str, Any]:
    natural = results.natural_frame()["estimate"]
    taus = natural[[name for name in natural.index if name == "tau" or name.startswith("tau(")]]
    scores = {name: getattr(results, name) for name in ("dic", "p_dic", "waic")}
    tau = taus.mean() if len(taus) else 0.0
    return scores | {"tau": tau, "converged": results.converged, "note": " ".join(results.warnings)}


def suqr_table(
    formula: str,
    data: Any,
    copulas: Any = ("independence", "gaussian", "t", "clayton", "gumbel", "frank", "joe"),
    q: Any = (0.25, 0.5, 0.75),
    priors: Any = "default",
    *,
    posterior: str = "calibrated",
    criterion: str = "dic",
    draws: int | None = None,
    chains: int = CHAINS,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    subset: Any = None,
    missing: str = "drop",
) -> SUQRTable:
    """Fit every combination of quantile level, prior and copula, and rank the fits at each level.

    Parameters
    ----------
    formula : str
    data : DataFrame or mapping
    copulas : sequence of str or Copula
    q : sequence
        The levels to try. An entry may be a list or dict, with a level for each response.
    priors : sequence of str or Prior, or a dict of them by label
    posterior : {"calibrated", "joint"}
    criterion : {"dic", "waic"}
    draws, chains, rng, progress : optional
        As in `SUQR.fit`.
    n_jobs : int, optional
        Workers, as in joblib. The draws do not depend on it.
    subset, missing : optional
        As in `SUQR`.

    Returns
    -------
    SUQRTable
        A row per fit, indexed by ``q``, ``prior`` and ``copula``. A fit that fails is listed, with why.
    """
    from joblib import Parallel, delayed

    kind, criterion = choose("posterior", posterior, KINDS), choose("criterion", criterion, ("dic", "waic"))
    families = {family.name: family for family in map(copula_families.get, _several(copulas, "copulas"))}
    source = FormulaInput(formula, data, capture_environment(1))
    sample = read_sample(source, None, None, "ald", list(families.values()), subset=subset, missing=missing)
    names, named, levels = [outcome.name for outcome in sample.outcomes], _named_priors(priors), {}
    for given in _several(q, "q"):
        own = [margins.get("ald", q=level).q for level in one_each(given, names, "q", 0.5)]
        levels[own[0] if len(set(own)) == 1 else ", ".join(f"{level:g}" for level in own)] = own
    schedule, keys = _schedule(draws, chains, False), list(product(levels, named, families))

    def attempt(level: Any, prior: str, copula: str, rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
        try:
            spec = _specification(sample, levels[level], families[copula])
            results = SUQRResults(SUQR.of(spec), sample_posterior(spec, kind, named[prior], schedule, rng))
        except InputError as error:
            return error, {"converged": False, "note": str(error)}
        return results, _table_row(results)

    calls = (delayed(attempt)(*key, own) for key, own in zip(keys, generator(rng).spawn(len(keys))))
    outcomes = []
    with progress_bar("Fits", progress, len(keys)) as bar:
        for outcome in Parallel(n_jobs, return_as="generator")(calls):
            outcomes.append(outcome)
            bar.update()
    fits, rows = zip(*outcomes)
    if all(isinstance(fit, InputError) for fit in fits):
        raise fits[0]
    return SUQRTable.ranked(keys, fits, rows, criterion, kind)


class SUQRTable(ResultFrame):
    """Fits over levels, priors and copulas. It comes from `suqr_table`.

    Its columns are ``dic``, ``p_dic``, ``waic``, ``delta`` (the criterion less the best at that level),
    ``rank``, ``tau`` (averaged over pairs) and ``converged``.

    Attributes
    ----------
    fits : dict
        The results, by their row's label.
    """

    _metadata = [*ResultFrame._metadata, "fits"]
    fits: Mapping[tuple[Any, str, str], SUQRResults] = {}

    @classmethod
    def ranked(
        cls, keys: Sequence[Any], fits: Sequence[Any], rows: Sequence[Any], criterion: str, kind: str
    ) -> SUQRTable:
        """Rank the fits that converged, within each level."""
        frame = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["q", "prior", "copula"]))
        score = frame[criterion].where(frame["converged"])
        by_level = score.groupby(level="q", sort=False)
        frame = frame.assign(
            delta=score - by_level.transform("min"), rank=by_level.rank(method="min").astype("Int64")
        )
        remarks = [
            f"q = {q}, {prior}, {copula}: {note}"
            for (q, prior, copula), note in frame["note"].items()
            if note
        ]
        scope = (
            f"Ranks are by the {criterion.upper()} of the {kind} posterior, among converged fits at the same "
            "level. Other levels have other likelihoods, and do not compare."
        )
        shown = frame[["dic", "p_dic", "waic", "delta", "rank", "tau", "converged"]]
        table = cls.of(shown, "Copulas, levels and priors", [scope, *remarks])
        table.fits = {key: fit for key, fit in zip(keys, fits) if isinstance(fit, SUQRResults)}
        if remarks:
            message = f"{len(remarks)} of {len(keys)} fits failed or need care. The table's notes say why."
            warnings.warn(message, FitWarning, stacklevel=3)
        return table

    def estimates(self, statistic: str = "estimate") -> pd.DataFrame:
        """Return a column of each fit's ``natural_frame``, side by side: a sensitivity analysis."""
        statistic = choose("statistic", statistic, ("estimate", "se", "lower", "upper"))
        columns = {key: fit.natural_frame()[statistic] for key, fit in self.fits.items()}
        return pd.concat(columns, axis=1, names=self.index.names)
