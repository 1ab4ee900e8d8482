"""Fits over several levels, priors and copulas, ranked in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from copmodels import copulas as copula_families
from copmodels.arguments import Seed, as_list, checked_level, generator
from copmodels.calls import checked_call
from copmodels.errors import InputError, choose, warn
from copmodels.fitted.defaults import check_candidates
from copmodels.fitted.families import CopulaLike, OneEach, one_each
from copmodels.formula.environment import capture_environment
from copmodels.formula.source import DataLike
from copmodels.margins import ALD
from copmodels.models.base import FormulaInput, Subset, read_sample
from copmodels.models.frames import ResultFrame
from copmodels.models.suqr.model import CHAINS, SUQR, quantile_specification, read_schedule
from copmodels.models.suqr.posterior import KINDS, Posterior
from copmodels.models.suqr.priors import Prior, read_prior
from copmodels.models.suqr.results import SUQRResults
from copmodels.models.suqr.sampling import sample_posterior, with_enough_knots
from copmodels.repetition import in_parallel
from copmodels.sizes import require_within

Levels = OneEach[float]
PriorLike = str | Prior
Label = tuple[float | str, str, str]
"""A fit's level, prior and copula."""
COPULAS = ("independence", "gaussian", "t", "clayton", "gumbel", "frank", "joe")


def _several(given: object, what: str) -> list[Any]:
    listed = as_list(given)
    if not listed:
        raise InputError(f"{what} is empty. Give at least one.")
    return listed


def _named_priors(priors: PriorLike | Sequence[PriorLike] | Mapping[str, PriorLike]) -> dict[str, Prior]:
    if isinstance(priors, Mapping):
        return {str(name): read_prior(priors[name]) for name in _several(list(priors), "priors")}
    listed = map(read_prior, _several(priors, "priors"))
    return {repr(prior) if prior.name == "custom" else prior.name: prior for prior in listed}


def _table_row(posterior: Posterior) -> dict[str, object]:
    natural = posterior.natural
    tau = np.mean([natural.columns[name] for name in natural.taus]) if natural.taus else 0.0
    ending = {"converged": posterior.converged, "note": " ".join(posterior.warnings)}
    return {**posterior.deviance_criteria, "tau": tau, **ending}


@checked_call
def suqr_table(
    formula: str,
    data: DataLike,
    copulas: CopulaLike | Sequence[CopulaLike] | None = None,
    q: Levels | Sequence[Levels] = (0.25, 0.5, 0.75),
    priors: PriorLike | Sequence[PriorLike] | Mapping[str, PriorLike] = "default",
    *,
    posterior: str = "calibrated",
    criterion: str = "dic",
    draws: int | None = None,
    chains: int = CHAINS,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    subset: Subset = None,
    missing: str | None = None,
) -> SUQRTable:
    """Fit every combination of quantile level, prior and copula, and rank the fits at each level.

    Parameters
    ----------
    formula : str
    data : DataFrame or mapping
    copulas : sequence of str or Copula, optional
        By default independence, Gaussian, t, Clayton, Gumbel, Frank and Joe.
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
    kind, criterion = choose("posterior", posterior, KINDS), choose("criterion", criterion, ("dic", "waic"))
    offered = None if copulas is None else list(map(copula_families.get, _several(copulas, "copulas")))
    families = {family.name: family for family in offered or map(copula_families.get, COPULAS)}
    source = FormulaInput(formula, data, capture_environment(1))
    sample = read_sample(source, margins="ald", copulas=families, subset=subset, missing=missing)
    names, named, levels = [outcome.name for outcome in sample.outcomes], _named_priors(priors), {}
    if isinstance(q, pd.Series) and q.index.isin(names).any():
        q = [q]
    for given in _several(q, "q"):
        each = [checked_level(level) for level in one_each(given, names, "q", 0.5)]
        levels[each[0] if len(set(each)) == 1 else ", ".join(f"{level:g}" for level in each)] = each
    require_within("fits in a table", len(levels), len(named), len(families))
    check_candidates(sample, [ALD()] * len(names), offered)
    schedule, keys = read_schedule(draws, chains, False), list(product(levels, named, families))

    def attempt(
        level: float | str, prior: str, copula: str, rng: np.random.Generator
    ) -> tuple[SUQRResults | InputError, dict[str, object]]:
        try:
            spec = with_enough_knots(quantile_specification(sample, levels[level], families[copula]))
            drawn = sample_posterior(spec, kind, named[prior], schedule, rng)
        except InputError as error:
            return error, {"converged": False, "note": str(error)}
        return SUQRResults(SUQR.of(spec), drawn), _table_row(drawn)

    calls = [(*key, seed) for key, seed in zip(keys, generator(rng).spawn(len(keys)))]
    fits, rows = zip(*in_parallel(attempt, calls, n_jobs, "Fits", progress))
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
    fits: Mapping[Label, SUQRResults] = {}

    @classmethod
    def ranked(
        cls,
        keys: Sequence[Label],
        fits: Sequence[SUQRResults | InputError],
        rows: Sequence[Mapping[str, object]],
        criterion: str,
        kind: str,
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
        columns = frame[["dic", "p_dic", "waic", "delta", "rank", "tau", "converged"]]
        table = cls.of(columns, "Copulas, levels and priors", [scope, *remarks])
        table.fits = {key: fit for key, fit in zip(keys, fits) if isinstance(fit, SUQRResults)}
        if remarks:
            message = f"{len(remarks)} of {len(keys)} fits failed or need care. The table's notes say why."
            warn(message)
        return table

    def estimates(self, statistic: str = "estimate") -> pd.DataFrame:
        """Return a column of each fit's ``natural_frame``, side by side: a sensitivity analysis."""
        statistic = choose("statistic", statistic, ("estimate", "se", "lower", "upper"))
        columns = {key: fit.natural_frame()[statistic] for key, fit in self.fits.items()}
        return pd.concat(columns, axis=1, names=self.index.names)
