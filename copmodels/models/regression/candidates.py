"""Choosing margins, links and a copula by an information criterion."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels import copulas, margins
from copmodels.copulas import Copula
from copmodels.copulas.elliptical import Elliptical
from copmodels.engine.endings import Status
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.errors import DataError, InputError
from copmodels.fitted.defaults import check_candidates, has_two_values, require_levels
from copmodels.fitted.entry import require_known_entry
from copmodels.fitted.fit import Fit, Settings
from copmodels.fitted.gaps import require_estimable
from copmodels.fitted.grouping import Grouping
from copmodels.fitted.growth import grown
from copmodels.fitted.identification import require_identified
from copmodels.fitted.joinable import require_joinable
from copmodels.fitted.misfit import with_safe_errors
from copmodels.fitted.model import information_criteria
from copmodels.fitted.specification import Specification
from copmodels.fitted.vines import require_fixed_masses, with_chosen_pairs
from copmodels.formula import Outcome, Sample
from copmodels.margins import Margin, Support
from copmodels.models.grouped_settings import read_method

# Copulas are tried with the best few margins of each response, in at most this many combinations.
COMBINATIONS = 4
# Whole numbers may be a rating scale if they have at most this many values, each in at least this many rows.
SCALE_POINTS, ROWS_PER_POINT = 11, 5
# A spline is offered for at least this many distinct values.
SPLINE_VALUES = 50
_INFLATIONS = {
    (False, False): "",
    (True, False): "zero_inflated_",
    (False, True): "one_inflated_",
    (True, True): "zero_one_inflated_",
}
# Families whose support does not say which responses they suit.
OFFERED_APART = (margins.Ordinal, margins.Tweedie, margins.Binomial, margins.Spline, margins.GPD)
OUTCOMES = {Status.CONVERGED: "", Status.BOUNDARY: "on a boundary"}


class Candidate(NamedTuple):
    """A model that was tried: what describes it, and its fit unless that failed."""

    labels: dict[str, str]
    fit: Fit | None
    note: str = ""


def _under_links(family: str) -> list[Margin]:
    return [margins.get(family, link) for link in ("logit", "probit", "cloglog")]


def _count_margins(y: np.ndarray) -> list[Margin]:
    prefixes = ("", "zero_inflated_", "hurdle_") if y.min() == 0 else ("", "zero_truncated_")
    found = [margins.get(prefix + name) for prefix in prefixes for name in _families_on(margins.COUNTS)]
    counts = np.unique(y, return_counts=True)[1]
    # Counts thin out towards their largest value. The points of a rating scale are all in use.
    is_scale = np.ptp(y) + 1 == len(counts) <= SCALE_POINTS and counts.min() >= ROWS_PER_POINT
    return found + _under_links("ordinal") if is_scale else found


def _families_on(support: Support) -> list[str]:
    """Return the names of the distributions with this support that are not `OFFERED_APART`."""
    return [
        name
        for name, family in margins.REGISTRY.items()
        if family.support == support and not (family.ranked or issubclass(family, OFFERED_APART))
    ]


def suitable_margins(outcome: Outcome) -> list[Margin]:
    """Return every margin that suits a response's values, and whose likelihood compares with the others'."""
    outcome = outcome.where_seen()
    y, censored = outcome.values, outcome.lower is not None
    if outcome.trials is not None:
        return [*_under_links("binomial"), *_under_links("beta_binomial")]
    if outcome.levels is not None:
        return _under_links("ordinal" if len(outcome.levels) > 2 else "bernoulli")
    if has_two_values(outcome):
        return _under_links("bernoulli" if np.isin(y, (0, 1)).all() else "ordinal")
    zeros, ones = (not censored and bool(np.any(y == end)) for end in (0, 1))
    if not censored and 0 <= y.min() < 10 and np.all(y == np.floor(y)):
        return _count_margins(y)
    exact = y if outcome.lower is None else y[outcome.lower == outcome.upper]
    anywhere = [margins.get(name) for name in _families_on(margins.REAL)]
    # On coarse values a spline would win by fitting the rounding.
    is_fine = len(np.unique(exact)) >= SPLINE_VALUES
    anywhere += [margins.Spline()] if is_fine else []
    if y.min() < 0 or (censored and (exact.min(initial=1) == 0 or np.any(outcome.upper == 0))):
        return anywhere
    amounts = [margins.get(_INFLATIONS[zeros, False] + name) for name in _families_on(margins.POSITIVE)]
    if censored and len(np.unique(y)) >= SPLINE_VALUES:
        amounts += [margins.SplinePH(), margins.SplinePO()]
    if zeros and is_fine:
        amounts += [margins.get("hurdle_spline_ph"), margins.get("hurdle_spline_po")]
    # Truncation would hide the negative times that a margin on the whole line gives.
    wider = [*amounts, margins.Tweedie()] if zeros else amounts + anywhere * (outcome.entry is None)
    if y.max() > 1:
        return wider
    shares = [
        margins.get(_INFLATIONS[zeros, ones] + name, link)
        for name in _families_on(margins.UNIT)
        for link in ("logit", "cloglog")
    ]
    # A mass at one has a probability, where the wider families would give it a density.
    return shares if ones else shares + wider


def suitable_copulas(dim: int) -> list[Copula]:
    """Return the copulas worth trying for this many responses."""
    turns = ("", "90", "180", "270") if dim == 2 else ("", "180")
    names = [
        "independence",
        "gaussian",
        "t",
        "frank",
        *(name + turn for name in ("clayton", "gumbel", "joe") for turn in turns),
    ]
    return [copulas.get(name) for name in names[: None if dim > 1 else 1]]


def _copulas_for_groups(grouping: Grouping) -> list[Copula]:
    """Return the copulas worth trying for the rows of these groups."""
    if grouping.panel.is_series:
        return [copulas.get(name) for name in ("independence", "gaussian_ar1")]
    forms = ["_exchangeable"] + ["_ar1", ""] * (
        grouping.timeline is not None and len(grouping.timeline.waves) > 2
    )
    return [
        *(copulas.get(name + form) for name in ("gaussian", "t") for form in forms),
        *(copula for copula in suitable_copulas(3) if not isinstance(copula, Elliptical)),
    ]


def _on_one_scale(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates, without the fits whose likelihood sums over other pairs than the first's."""
    joined = [
        fit.spec for _, fit, _ in candidates if fit and fit.spec.panel and fit.spec.likelihood.is_joined
    ]
    note = "Its likelihood is not comparable: in groups this large it sums over other pairs of rows."
    return [
        Candidate(c.labels, None, note)
        if c.fit and c.fit.spec in joined and c.fit.spec.pairing != joined[0].pairing
        else c
        for c in candidates
    ]


def _tried(labels: dict[str, str], attempt: Callable[[], Fit]) -> Candidate:
    try:
        fit = attempt()
    except InputError as error:
        return Candidate(labels, None, str(error))
    if not fit.converged:
        return Candidate(labels, None, "did not converge")
    return Candidate(labels, fit, OUTCOMES[fit.status])


def _scores(fit: Fit) -> dict[str, float]:
    """Return a fit's criteria. Sampling weights count as the rows of equal weight that they are worth."""
    weights = fit.spec.weights
    count = weights.count if weights.is_likelihood else weights.worth
    criteria = information_criteria(fit.llf * count / weights.count, fit.complexity, count)
    return {"llf": fit.llf, "df": fit.complexity, **criteria}


def _ranked(candidates: Sequence[Candidate], criterion: str) -> tuple[list[Candidate], pd.DataFrame]:
    rows = []
    for labels, fit, note in candidates:
        scores = _scores(fit) if fit else {}
        rows.append(
            labels
            | {key: scores.get(key, np.nan) for key in dict.fromkeys(["llf", "df", "aic", "bic", criterion])}
            | {"note": note}
        )
    table = pd.DataFrame(rows).sort_values(criterion, kind="stable")
    table.insert(table.shape[1] - 1, "delta", table[criterion] - table[criterion].min())
    return [candidates[i] for i in table.index], table.reset_index(drop=True)


def _margin_fits(
    sample: Sample, j: int, offered: Sequence[Margin] | None, criterion: str
) -> tuple[list[Fit], pd.DataFrame]:
    outcome = sample.outcomes[j]
    alone, suited = sample.with_formula(sample.formula.only(outcome.name)), suitable_margins(outcome)
    offered = offered or suited
    kinds = [(m.support.discrete, m.is_continuous, m.ranked) for m in (suited[0], *offered)]
    kind = kinds[0] if kinds[0] in kinds[1:] else min(kinds[1:], key=lambda kind: kind[2])

    def attempt(margin: Margin, its_kind: tuple[bool, bool, bool]) -> Fit:
        spec = Specification(alone, [margin], copulas.Independence())
        require_levels(spec)
        fit = Fit.of(spec, Settings())
        if its_kind != kind:
            raise InputError(
                "Its likelihood is not comparable: densities, probabilities and ranks differ in scale."
            )
        return grown(fit, fit.on)

    tried = [
        _tried(
            {"response": outcome.name, "margin": m.name, "link": m.options["link"]},
            partial(attempt, m, k),
        )
        for m, k in zip(offered, kinds[1:])
    ]
    ranked, table = _ranked(tried, criterion)
    if ranked[0].fit is None:
        raise DataError(f"No margin could be fitted to {outcome.name!r}. The first said: {ranked[0].note}")
    return [candidate.fit for candidate in ranked if candidate.fit], table


def _joined(sample: Sample, alone: Sequence[Fit], copula: Copula) -> Fit:
    """Fit a copula on margins that are already fitted."""
    sample = sample.with_growth({label: g for fit in alone for label, g in fit.spec.sample.growth.items()})
    lost = set(sample.formula.vocabulary.copula) - {p.stem for p in copula.parameters}
    sample, chosen = sample.with_formula(sample.formula.without(lost)), [fit.spec.margins[0] for fit in alone]
    spec = Specification(sample, chosen, with_chosen_pairs(sample, chosen, copula))
    require_joinable(spec)
    require_fixed_masses(spec)
    require_estimable(spec)
    require_known_entry(spec)
    require_identified(spec)
    (_, estimator, covariance), fitter = read_method(spec), Fitter(spec.likelihood, spec.data, Optimiser())
    if spec.random or not all(fit.equations.is_written_out for fit in alone):
        # Joining may change how a margin holds its levels' effects, so it is fitted again.
        fit = Fit.of(spec, Settings(estimator, covariance))
        return with_safe_errors(grown(fit, fit.on))
    for component, fit in zip(spec.likelihood.margins, alone):
        fitter.adopt(component, fit.estimate)
    fitter.see([fit.at.spans[0] for fit in alone])
    for stage in [*estimator.warm_up(spec.likelihood), *estimator.stages(spec.likelihood)][len(alone) :]:
        stage.run(fitter)
    fit = Fit(spec, fitter.estimate, Settings(estimator, covariance)).searched()
    return with_safe_errors(grown(fit, fit.on))


def select(
    sample: Sample,
    offered: Sequence[Sequence[Margin] | None],
    families: Sequence[Copula] | None,
    criterion: str,
) -> tuple[list[Fit | None], pd.DataFrame, pd.DataFrame]:
    """Return the joint fits from best to worst, their table, and the table of each response's margins."""
    grouping = Grouping.of(sample)
    found = [_margin_fits(sample, j, given, criterion) for j, given in enumerate(offered)]
    check_candidates(sample, [fits[0].spec.margins[0] for fits, _ in found], families)
    families = families or (_copulas_for_groups(grouping) if grouping else suitable_copulas(len(found)))
    depth = max(1, int(COMBINATIONS ** (1 / len(found)) + 1e-9))
    tried = [
        _tried(
            {"margins": ", ".join(fit.spec.margins[0].label for fit in alone), "copula": copula.name},
            partial(_joined, sample, alone, copula),
        )
        for alone in product(*(fits[:depth] for fits, _ in found))
        for copula in families
    ]
    ranked, table = _ranked(_on_one_scale(tried), criterion)
    if ranked[0].fit is None:
        raise DataError(f"No copula could be fitted. The first said: {ranked[0].note}")
    return (
        [candidate.fit for candidate in ranked],
        table,
        pd.concat([by_margin for _, by_margin in found], ignore_index=True),
    )
