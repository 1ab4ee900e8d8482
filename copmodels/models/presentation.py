"""Reports of results, and the mixins that give results their figures.

Whatever draws is imported on first use, which keeps Matplotlib out of ``import copmodels``.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from copmodels.errors import InputError
from copmodels.files import PathLike
from copmodels.models.plots import (
    BootstrapPlots,
    CoefficientPlots,
    ConditionalPlots,
    ProcessPlots,
    RegressionPlots,
)
from copmodels.reporting.comparison import comparison
from copmodels.reporting.document import Report, Table
from copmodels.reporting.labels import Labels
from copmodels.reporting.options import Options

__all__ = [
    "BootstrapPlots",
    "ConditionalPlots",
    "Presented",
    "ProcessPlots",
    "RegressionPlots",
    "compare",
    "report",
]


class Presented(CoefficientPlots):
    """The report of any model's results."""

    def report(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        sections: Sequence[str] | None = None,
        digits: int = 3,
        alpha: float | None = None,
        level: float | None = None,
        reps: int | None = None,
        rng: Any = 0,
        templates: PathLike | None = None,
    ) -> Report:
        """Write a complete report, with prose, tables and figures. The same call gives the same report.

        Parameters
        ----------
        path : str or path, optional
            Where to save it, ending in ``.html``, ``.tex`` or ``.txt``.
        title : str, optional
        labels : dict, optional
            Readable names for columns or terms.
        sections : list of str, optional
            Which to write, in this order. By default, all that apply of "summary", "specification", "data",
            "coefficients", "tests", "dependence", "paths", "fit", "diagnostics", "influence", "mcmc",
            "validation" and "provenance".
        digits : int
            Decimal places.
        alpha, level : float, optional
            One of the two. By default, intervals have level 0.95 and tests have alpha 0.05.
        reps : int, optional
            Replicates of each bootstrap. By default 999, or fewer or none for a large model.
        rng : int or Generator
        templates : str or path, optional
            A folder whose files replace the Jinja templates and stylesheets of the same name.

        Returns
        -------
        Report
            With ``to_html``, ``to_latex``, ``to_text``, ``save`` and ``tables``.
        """
        return report(
            self,
            path,
            title=title,
            labels=labels,
            sections=sections,
            digits=digits,
            alpha=alpha,
            level=level,
            reps=reps,
            rng=rng,
            templates=templates,
        )


def _named(results: Any) -> dict[str, Presented]:
    if isinstance(results, Mapping):
        models = {str(name): own for name, own in results.items()}
    else:
        given = results if isinstance(results, list | tuple) else [results]
        models = {f"Model {number}": own for number, own in enumerate(given, start=1)}
    if not models:
        raise InputError("There are no results. Give a list of fitted models, or a dict of them by name.")
    for name, own in models.items():
        if not isinstance(own, Presented):
            raise InputError(
                f"{name} is a {type(own).__name__}, not a fitted model. Pass what fit() returns."
            )
    return models


def compare(
    results: Any, *, title: str = "Models compared", labels: Mapping[str, str] | None = None, digits: int = 3
) -> Table:
    """Set models of any kind side by side, as in a journal.

    Criteria share a row only where they compare: for the same responses, rows and kind of likelihood.

    Parameters
    ----------
    results : list of results, or dict of them by name
    title : str
    labels : dict, optional
        Readable names for columns or terms.
    digits : int
        Decimal places.

    Returns
    -------
    Table
        With ``to_latex``, ``to_html``, ``to_frame`` and ``save``.
    """
    return replace(comparison(_named(results), Labels(labels), title), digits=digits)


def report(results: Any, path: PathLike | None = None, **options: Any) -> Report:
    """Write one report of several models: their comparison, and then a section for each.

    Parameters
    ----------
    results : list of results, or dict of them by name
    path : str or path, optional
        Where to save it, ending in ``.html``, ``.tex`` or ``.txt``.
    **options
        Those of the results' own ``report``.

    Returns
    -------
    Report
    """
    from copmodels.reporting import assembly

    models, chosen = _named(results), Options.read(**options)
    if len(models) == 1:
        document = assembly.single_report(next(iter(models.values())), chosen)
    else:
        document = assembly.joint_report(models, chosen)
    if path is not None:
        document.save(path)
    return document
