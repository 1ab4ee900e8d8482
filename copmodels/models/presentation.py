"""Several models' results side by side: as a table, or as one report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from copmodels.calls import checked_call
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.files import PathLike
from copmodels.models.effects import Effects
from copmodels.models.results import Results
from copmodels.repetition import Repetition
from copmodels.reporting.comparison import SHOWN, comparison
from copmodels.reporting.document import Report, Table
from copmodels.reporting.document.numbers import check_digits
from copmodels.reporting.labels import GivenLabels, Labels
from copmodels.reporting.options import Options
from copmodels.sizes import require_within

SeveralResults: TypeAlias = Results | Sequence[Results] | Mapping[str, Results]


def _named(results: SeveralResults) -> dict[str, Results]:
    if isinstance(results, Mapping | list | tuple):
        require_within("entries in a list", len(results))
    if isinstance(results, Mapping):
        models = {str(name): fitted for name, fitted in results.items()}
    else:
        given = results if isinstance(results, list | tuple) else [results]
        models = {f"Model {number}": fitted for number, fitted in enumerate(given, start=1)}
    if not models:
        raise InputError("There are no results. Give a list of fitted models, or a dict of them by name.")
    for name, fitted in models.items():
        if not isinstance(fitted, Results):
            raise InputError(
                f"{name} is a {type(fitted).__name__}, not a fitted model. Pass what fit() returns."
            )
    return models


@checked_call
def compare(
    results: SeveralResults,
    *,
    title: str = "Models compared",
    labels: GivenLabels = None,
    digits: int = 3,
    stars: bool | Sequence[float] = False,
    show: str = "coefficients",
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
    stars : bool or list of float
        Whether to mark p < 0.05, 0.01 and 0.001 with stars; or other thresholds.
    show : {"coefficients", "ratios", "hazard_ratios", "marginal_effects"}
        The estimates to show. Ratios are those of ``ratios()``, over their 95% intervals, and marginal
        effects those of ``get_margeff()``.

    Returns
    -------
    Table
        With ``to_latex``, ``to_html``, ``to_frame`` and ``save``.
    """
    check_digits(digits)
    models, show = _named(results), choose("value of show", show, SHOWN)
    for name, fitted in models.items():
        if show != "coefficients" and not isinstance(fitted, Effects):
            raise UnsupportedError(
                f"{name} is a path model, which has no {show.replace('_', ' ')}.", "effects() gives its own."
            )
    columns = {name: fitted._column() for name, fitted in models.items()}
    table = replace(comparison(columns, Labels(labels), title, show), digits=digits)
    if isinstance(stars, bool | np.bool_):
        return table.with_stars() if stars else table
    return table.with_stars(stars)


@checked_call
def report(results: SeveralResults, path: PathLike | None = None, **options: Any) -> Report:
    """Write one report of several models: their comparison, and then a section for each.

    Parameters
    ----------
    results : list of results, or dict of them by name
    path : str or path, optional
        Where to save it, ending in ``.docx``, ``.html``, ``.md``, ``.tex`` or ``.txt``.
    **options
        Those of the results' own ``report``.

    Returns
    -------
    Report
    """
    from copmodels.reporting import assembly

    models, chosen = _named(results), Options.read(**options)
    Repetition(chosen.effort.reps or 0).within_limits(max(m._fit.spec.footprint for m in models.values()))
    chapters = {name: fitted._chapter(chosen) for name, fitted in models.items()}
    if len(models) == 1:
        document = assembly.single_report(next(iter(chapters.values())), chosen)
    else:
        document = assembly.joint_report(chapters, {name: m._column() for name, m in models.items()}, chosen)
    if path is not None:
        document.save(path)
    return document
