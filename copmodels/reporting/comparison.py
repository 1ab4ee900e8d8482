"""Models side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from copmodels.errors import InputError
from copmodels.inference.hypotheses import likelihood_kind, same_responses
from copmodels.models.path.summary import path_facts
from copmodels.reporting import summaries
from copmodels.reporting.document import Table
from copmodels.reporting.labels import Labels
from copmodels.reporting.wording import family_name, listed


def model_kind(results: Any) -> str:
    """Name the kind of a fitted model, which this layer knows only by what it offers."""
    kind = type(results)
    return "SUQR" if hasattr(kind, "loo") else "Path model" if hasattr(kind, "paths") else "Regression"


def _criteria(results: Any) -> dict[str, Any]:
    if model_kind(results) == "SUQR":
        return {"DIC": results.dic, "WAIC": results.waic}
    if not results.converged:
        return {}
    facts = summaries.criteria_facts(results._fit)
    return {name: value for name, value in facts.items() if not name.endswith(("AICc", "CAIC", "HQIC"))}


def _scale(results: Any) -> tuple[Any, ...]:
    """Return what must agree, besides the data, for two models' criteria to compare."""
    fit = results._fit
    return likelihood_kind(fit), fit.spec.is_pairwise, getattr(results, "posterior", None)


def _comparable(first: Any, second: Any) -> bool:
    try:
        same_responses(first._fit, second._fit)
    except InputError:
        return False
    return _scale(first) == _scale(second)


def _comparable_groups(models: Mapping[str, Any]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name, results in models.items():
        if _criteria(results):
            own = next((group for group in groups if _comparable(models[group[0]], results)), None)
            if own is None:
                groups.append(own := [])
            own.append(name)
    return groups


def _description(results: Any) -> dict[str, Any]:
    fit, kind = results._fit, model_kind(results)
    spec, bayesian = fit.spec, kind == "SUQR"
    margins = (family_name(m.name) + ("" if m.q is None else f" ({m.q:g})") for m in spec.margins)
    path: dict[str, Any] = dict(path_facts(fit).pairs) if kind == "Path model" else {}
    links = (margin.parameters[0].link for margin in spec.margins)
    return {
        "Model": kind,
        "Margins": ", ".join(dict.fromkeys(margins)),
        "Links": "" if path else ", ".join(dict.fromkeys(links)),
        "Copula": family_name(path.get("Copula", spec.copula.name)) if len(spec.responses) > 1 else "",
        "Estimator": f"{results.posterior} posterior"
        if bayesian
        else path.get("Estimator", summaries.estimator_text(fit)),
        "Standard errors": "posterior SD"
        if bayesian
        else path.get("Covariance", summaries.covariance_text(fit)),
        "Observations": spec.data.nobs,
    }


def _footer(models: Mapping[str, Any], notes: list[str]) -> pd.DataFrame:
    cells = {name: _description(results) for name, results in models.items()}
    rows, groups = list(next(iter(cells.values()))), _comparable_groups(models)
    for position, group in enumerate(groups):
        mark = f" [{position + 1}]" if len(groups) > 1 else ""
        for name in group:
            criteria = {key + mark: value for key, value in _criteria(models[name]).items()}
            cells[name] |= criteria
            rows += [key for key in criteria if key not in rows]
    if len(groups) > 1:
        notes.append(
            "Criteria compare only within a row. Models that differ in their responses, rows or kind of "
            "likelihood have rows of their own, numbered in brackets."
        )
    frame = pd.DataFrame(
        {name: [own.get(row, "") for row in rows] for name, own in cells.items()}, rows, dtype=object
    )
    return frame[(frame != "").any(axis=1)]


def _coefficients(results: Any) -> pd.DataFrame:
    """Return the estimates and errors by equation and term. A smooth's are left out."""
    spec, frame = results._fit.spec, results.summary_frame()
    frame = frame.assign(
        estimate=results.params,
        se=results.bse if results.converged or model_kind(results) == "SUQR" else float("nan"),
    )
    frame = frame.drop(list(summaries.smooth_coefficients(spec)), errors="ignore")
    # The copulas' parameters have different links and meanings, so each family has its own rows.
    own = {
        e.label: f"{e.label}, {family_name(spec.copula.name)} copula"
        for e in spec.equations
        if e.response is None
    }
    if model_kind(results) == "Path model":
        own = {name: f"{name}, standardised paths" for name in spec.responses} | {"corr": "Correlations"}
    frame["equation"] = [own.get(label, label) for label in frame["equation"]]
    return frame.set_index(["equation", "term"])[["estimate", "se"]]


def comparison(models: Mapping[str, Any], labels: Labels, title: str = "Models compared") -> Table:
    """Return a column for each model: its coefficients over their errors, then its description and fit."""
    frames = {name: _coefficients(results) for name, results in models.items()}
    keys = list(dict.fromkeys(key for frame in frames.values() for key in frame.index))
    order = list(dict.fromkeys(equation for equation, _ in keys))
    order.sort(key=lambda equation: equation.endswith(" copula"))
    index = pd.MultiIndex.from_tuples(sorted(keys, key=lambda key: order.index(key[0])), names=[None, None])
    estimates, errors = (
        pd.DataFrame({name: frame[column].reindex(index) for name, frame in frames.items()}).rename(
            index=labels
        )
        for column in ("estimate", "se")
    )
    notes = ["Coefficients are on each model's link scale, with standard errors in parentheses."]
    for name, results in models.items():
        smooths = [f"{e.label}:{s.name}" for e in results._fit.spec.equations for s in e.design.smooths]
        notes += [f"{name} also has the smooths {listed(map(labels, smooths))}."] * bool(smooths)
        notes += [f"{name}: {warning}" for warning in results.warnings]
    footer = _footer(models, notes)
    return Table(estimates, title, notes, name="comparison", errors=errors, footer=footer)
