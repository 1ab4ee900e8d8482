"""Ranking candidate models before settling on one."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from copmodels import copulas as copula_families
from copmodels import margins as margin_families
from copmodels.arguments import as_list, by_name
from copmodels.calls import checked_call
from copmodels.errors import InputError, choose
from copmodels.fitted.families import CopulaLike, MarginLike, OneEach, one_per_response
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import CRITERIA
from copmodels.formula import capture_environment
from copmodels.formula.source import DataLike
from copmodels.margins import Margin
from copmodels.models.base import ByRow, FormulaInput, Subset, read_sample
from copmodels.models.frames import ResultFrame
from copmodels.models.regression import candidates
from copmodels.models.regression.model import CopulaRegression, CopulaRegressionResults


class Selection(ResultFrame):
    """Candidate models from best to worst. `by_margin` ranks each response's margins alone."""

    _metadata = [*ResultFrame._metadata, "by_margin", "_fits"]
    by_margin: pd.DataFrame
    _fits: list[Fit | None]

    def results(self, rank: int) -> CopulaRegressionResults:
        """Return the fitted model in a row of the table."""
        fit = self._fits[rank]
        if fit is None:
            raise InputError(f"That candidate has no fit: {self['note'].iloc[rank]}")
        return CopulaRegressionResults(CopulaRegression.of(fit.spec), fit)

    @property
    def best(self) -> CopulaRegressionResults:
        """The fitted model in the first row."""
        return self.results(0)


def _with_links(offered: MarginLike | Sequence[MarginLike], links: Sequence[str] | None) -> list[Margin]:
    """Return each named margin under each link that it takes; one that takes none keeps its own."""
    found = []
    for named in as_list(offered):
        margin = margin_families.get(named)
        allowed = [
            link for link in as_list(links or []) if isinstance(named, str) and link.lower() in margin.links
        ]
        found += [margin_families.get(named, link) for link in allowed] or [margin]
    return found


@checked_call
def select(
    formula: str,
    data: DataLike,
    margins: OneEach[MarginLike | Sequence[MarginLike] | None] = None,
    copulas: CopulaLike | Sequence[CopulaLike] | None = None,
    *,
    links: Sequence[str] | None = None,
    criterion: str = "aic",
    subset: Subset = None,
    missing: str | None = None,
    freq_weights: ByRow = None,
    sample_weights: ByRow = None,
    within: ByRow = None,
    time: ByRow = None,
) -> Selection:
    """Rank margins, links and copulas for a formula.

    Each margin is fitted once. Every copula is then tried on the best two margins of each of two
    responses, or on the best one of each of more. A candidate that fails is listed with the reason.

    Parameters
    ----------
    formula : str
    data : DataFrame or mapping
    margins : list, or dict of lists by response, optional
        By default, all that suit each response's values.
    copulas : list, optional
        By default independence, Gaussian, t, Frank, and each rotation of Clayton, Gumbel and Joe; with
        `within`, each form of those that joins groups. They must
        be named wherever `CopulaRegression` needs its copula named.
    links : list of str, optional
        Links to try with each margin that takes them.
    criterion : {"aic", "aicc", "bic", "caic", "hqic"}
    subset, missing, freq_weights, sample_weights, within, time : optional
        As in `CopulaRegression`. Under sampling weights, the criteria count Kish's effective number of rows.

    Returns
    -------
    DataFrame
        A row per candidate. Its attribute ``best`` is the winning fit, and ``by_margin`` the margins' table.
    """
    source = FormulaInput(formula, data, capture_environment(1))
    weights = {"freq_weights": freq_weights, "sample_weights": sample_weights, "within": within, "time": time}
    sample = read_sample(
        source, margins=margins, copulas=copulas, subset=subset, missing=missing, weights=weights
    )
    links = links and [choose("link", link, margin_families.LINKS) for link in as_list(links)]
    margins = by_name(margins, "margins")
    lists: list[Any] = (
        one_per_response(margins, sample.formula, "margins")
        if isinstance(margins, Mapping)
        else [margins] * len(sample.outcomes)
    )
    if links:
        suited = [
            list(dict.fromkeys(m.name for m in candidates.suitable_margins(y))) for y in sample.outcomes
        ]
        lists = [given or default for given, default in zip(lists, suited)]
    offered = [_with_links(given, links) if given else None for given in lists]
    families = [copula_families.get(copula) for copula in as_list(copulas)] if copulas else None
    criterion = choose("criterion", criterion, CRITERIA)
    fits, table, by_margin = candidates.select(sample, offered, families, criterion)
    failed = by_margin[by_margin["llf"].isna()]
    notes = [f"{row.margin} for {row.response} was left out: {row.note}" for row in failed.itertuples()]
    if sample_weights is not None:
        notes.append("The criteria count the rows of equal weight that the weighted sample is worth (Kish).")
    result = Selection.of(table, f"Models by {criterion.upper()}", notes)
    result.by_margin, result._fits = by_margin, fits
    return result
