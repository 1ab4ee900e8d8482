"""Looking at data, and at candidate models, before settling on one."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from copmodels import copulas as copula_families
from copmodels import margins as margin_families
from copmodels.errors import InputError, choose
from copmodels.fitted.families import one_each
from copmodels.fitted.fit import CRITERIA, Fit
from copmodels.formula import capture_environment
from copmodels.inference.description import describe_columns
from copmodels.margins import Margin
from copmodels.models.base import FormulaInput, read_sample
from copmodels.models.frames import ResultFrame
from copmodels.models.regression import candidates as selection
from copmodels.models.regression.model import CopulaRegression, CopulaRegressionResults


class Description(ResultFrame):
    """A row of moments and tests per column. Its attribute `kendall` has a row per pair of columns."""

    _metadata = [*ResultFrame._metadata, "kendall"]
    kendall: ResultFrame

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.kendall!r}" if len(self.kendall) else super().__repr__()

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.kendall._repr_html_()


def describe(data: Any, columns: Sequence[str] | None = None, adf: bool = False) -> Description:
    """Describe the numeric columns of a table.

    Parameters
    ----------
    data : DataFrame or mapping
    columns : list of str, optional
    adf : bool
        Whether to add the augmented Dickey-Fuller test of a unit root, for series in time order.

    Returns
    -------
    DataFrame
        Moments (a normal's kurtosis is 3) and the Jarque-Bera test. Its attribute ``kendall`` holds tau-b
        and its p-value for each pair.
    """
    moments, pairs = describe_columns(data, columns, adf)
    result = Description.of(moments, "Descriptive statistics")
    result.kendall = ResultFrame.of(pairs, "Kendall's tau")
    return result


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


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _with_links(offered: Any, links: Sequence[str] | None) -> list[Margin]:
    """Return each named margin under each link that it takes; one that takes none keeps its own."""
    found = []
    for choice in _as_list(offered):
        own = margin_families.get(choice)
        allowed = [
            link for link in _as_list(links or []) if isinstance(choice, str) and link.lower() in own.links
        ]
        found += [margin_families.get(choice, link) for link in allowed] or [own]
    return found


def select(
    formula: str,
    data: Any,
    margins: Any = None,
    copulas: Any = None,
    *,
    links: Sequence[str] | None = None,
    criterion: str = "aic",
    subset: Any = None,
    missing: str = "drop",
    freq_weights: Any = None,
) -> Selection:
    """Rank margins, links and copulas for a formula.

    Each margin is fitted once. Every copula is then tried on the best two margins of each of two
    responses, or on the best one of each of more. A candidate that fails is listed with the reason.

    Parameters
    ----------
    formula : str
    data : DataFrame or mapping
    margins : list, or dict of lists by response, optional
        By default, those that suit each response's values.
    copulas : list, optional
        By default independence, Gaussian, t, Frank, and each rotation of Clayton, Gumbel and Joe.
    links : list of str, optional
        Links to try with each margin that takes them.
    criterion : {"aic", "aicc", "bic", "caic", "hqic"}
    subset, missing, freq_weights : optional
        As in `CopulaRegression`.

    Returns
    -------
    DataFrame
        A row per candidate. Its attribute ``best`` is the winning fit, and ``by_margin`` the margins' table.
    """
    source, extras = FormulaInput(formula, data, capture_environment(1)), {"freq_weights": freq_weights}
    sample = read_sample(
        source, None, None, margins or [], copulas or [], subset=subset, missing=missing, extras=extras
    )
    links = links and [choose("link", link, margin_families.LINKS) for link in _as_list(links)]
    names = [outcome.name for outcome in sample.outcomes]
    lists = (
        one_each(margins, names, "margins", None) if isinstance(margins, Mapping) else [margins] * len(names)
    )
    if links:
        suited = [list(dict.fromkeys(m.name for m in selection.suitable_margins(y))) for y in sample.outcomes]
        lists = [own or default for own, default in zip(lists, suited)]
    offered = [own and _with_links(own, links) for own in lists]
    families = copulas and [copula_families.get(copula) for copula in _as_list(copulas)]
    criterion = choose("criterion", criterion, CRITERIA)
    fits, table, by_margin = selection.select(sample, offered, families, criterion)
    failed = by_margin[by_margin["llf"].isna()]
    notes = [f"{row.margin} for {row.response} was left out: {row.note}" for row in failed.itertuples()]
    result = Selection.of(table, f"Models by {criterion.upper()}", notes)
    result.by_margin, result._fits = by_margin, fits
    return result
