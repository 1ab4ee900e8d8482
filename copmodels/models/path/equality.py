"""Tests that paths are equal in all groups."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from copmodels.errors import DataError, InputError, suggest
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.keys import Role
from copmodels.fitted.uncertainty import Delta, widest
from copmodels.inference.hypotheses import TestResult
from copmodels.models.path.groups import GroupedFit
from copmodels.models.path.iteration import differenced
from copmodels.models.path.routes import KINDS, Route, find_routes, routes_function, sources_of
from copmodels.models.path.structure import Pair, Structure
from copmodels.models.path.system import Derived, System
from copmodels.reporting.wording import listed, only_if


def _recoded_along(fit: GroupedFit, paths: Iterable[Pair]) -> list[str]:
    """Return the recoded covariates that some of the first group's paths start from, or vary with."""
    structure = fit.first.spec.structure
    columns = [
        v
        for source, target in paths
        for u in structure.parents[target]
        if set(structure.bases(source)) <= set(structure.bases(u))
        for v in structure.bases(u)
    ]
    return [code for code in fit.recoded if any(code in structure.terms[v] for v in columns)]


def recoding_note(codes: Sequence[str]) -> str:
    """Say why the paths of some covariates are not compared."""
    return only_if(
        codes,
        f"The paths of {listed(codes)} are not compared, since they mean different things in the groups: one "
        "lacks the reference level, or each learns its own transform. Choose a level that all have, as in "
        "C(x, Treatment('level')), or transform the column beforehand.",
    )


def shared_paths(fit: GroupedFit) -> list[str]:
    """Return the names of the paths that every group has, with one meaning. One may lack a factor's level."""
    first, *others = (
        [key.name for key in own.spec.structure.keys if key.role is Role.LOCATION]
        for own in fit.fits.values()
    )
    return [
        name
        for name, path in zip(first, fit.first.spec.structure.paths)
        if all(name in names for names in others) and not _recoded_along(fit, [path])
    ]


def _routes(structure: Structure, names: Sequence[str]) -> dict[str, Route]:
    """Return every route by its label, if some of the `names` are not those of coefficients."""
    return {
        route.label(structure.names): route
        for v in (structure.responses if set(names) - {key.name for key in structure.keys} else ())
        for route in find_routes(structure, sources_of(structure, v), v, KINDS[:2])
    }


def _refuse_recoded(fit: GroupedFit, names: Sequence[str]) -> None:
    structure = fit.first.spec.structure
    steps = {key.name: [path] for key, path in zip(structure.keys, structure.paths)}
    steps |= {name: list(pairwise(route.forth)) for name, route in _routes(structure, names).items()}
    if codes := _recoded_along(fit, [path for name in names for path in steps.get(name, ())]):
        raise DataError(recoding_note(codes))


def _compared(structure: Structure, names: Sequence[str], standardized: bool) -> tuple[Derived, set[str]]:
    """Return the map to some coefficients or products along routes, and the variables whose units it has."""
    known, routes = [key.name for key in structure.keys], _routes(structure, names)
    for name in (name for name in names if name not in known and name not in routes):
        raise InputError(f"{name!r} is no path or route of every group. {suggest(name, [*known, *routes])}")
    places = [known.index(name) for name in names if name in known]
    along = routes_function([routes[name] for name in names if name not in known], standardized, [{}])
    ends = dict(zip(known, structure.paths)) | {name: (r.forth[0], r.forth[-1]) for name, r in routes.items()}

    def values(system: System) -> np.ndarray:
        return np.hstack([system.coefficients(standardized)[:, places], along(system)])

    return values, {
        structure.names[u] for name in names for v in ends.get(name, ()) for u in structure.bases(v)
    }


def _standardised(fit: GroupedFit, names: Sequence[str], group: int) -> Tangent:
    """Return a group's standardised values, with their slopes by all the coefficients."""
    own, block = list(fit.fits.values())[group], fit.blocks[group]
    values, slopes = _compared(own.spec.structure, names, True)[0], np.zeros((len(names), len(fit.coefs)))
    tangent = own.spec.estimand(lambda coefs: values(own.spec.systems(coefs))).tangent(own.coefs)
    slopes[:, block] = widest(tangent, len(own.coefs))
    return Tangent(tangent.value, slopes)


def in_common_units(fit: GroupedFit, names: Sequence[str], group: int) -> Tangent:
    """Return a group's unstandardised values, with their slopes by all the coefficients and all the units."""
    own, block, linking = list(fit.fits.values())[group], fit.blocks[group], fit.linking
    (values, measured), units = _compared(own.spec.structure, names, False), linking.log_units[group]
    for name in (name for name in linking.apart if name in measured):
        raise DataError(
            f"The groups share too few values of {name!r} to measure it in one unit.",
            f"Fit with margins={{{name!r}: 'normal'}} for its own, or test with standardized=True.",
        )
    estimand = own.spec.estimand(lambda coefs: values(linking.applied(own.spec.systems(coefs), units[None])))
    tangent, slopes = estimand.tangent(own.coefs), np.zeros((len(names), len(linking.errors.cov)))
    slopes[:, block] = widest(tangent, len(own.coefs))
    if len(units):
        first = len(fit.coefs) + group * len(units)
        slopes[:, first : first + len(units)] = differenced(
            lambda batch: values(linking.applied(own.system, batch)), units, 1
        )
    return Tangent(tangent.value, slopes)


def _scale(fit: GroupedFit, names: Sequence[str]) -> str:
    """Say what unstandardised paths are measured in."""
    spec, measured = fit.spec, _compared(fit.first.spec.structure, names, False)[1]
    latent = {spec.structure.names[v] for v in spec.thresholded}
    if own := sorted((measured & latent) - set(fit.linking.names)):
        return f"unstandardised, with the score of {', '.join(own)} in each group's own unit"
    return "unstandardised, in units common to the groups"


def equality_test(fit: GroupedFit, names: Sequence[str], standardized: bool) -> TestResult:
    """Test that some paths, or products along routes, are the same in every group."""
    _refuse_recoded(fit, names)
    measure = _standardised if standardized else in_common_units
    each = [measure(fit, names, group) for group in range(len(fit.fits))]
    errors = fit.errors if standardized else fit.linking.errors
    values, slopes = np.diff([t.value for t in each], axis=0), np.diff([t.slopes for t in each], axis=0)
    estimates = fit.coefs if standardized else np.r_[fit.coefs, fit.linking.log_units.ravel()]
    test = Delta(estimates, errors).wald(Tangent(values.ravel(), slopes.reshape(values.size, -1)))
    law = "the statistic is a chi-square"
    if np.isfinite(test.denominator):
        law += f", whose p-value allows for errors estimated on {test.denominator:.0f} df"
    subject = names[0] if len(names) == 1 else f"{len(names)} paths"
    method = f"{law}; {'standardised' if standardized else _scale(fit, names)}"
    return TestResult(
        f"Wald test that the groups agree in {subject}", test.statistic, test.pvalue, test.df, method
    )
