"""Opening a fit of format 1, which saved named coefficients and had to trust its designs to come out alike.

Its log-likelihoods stand in for the fingerprint that it lacks.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from copmodels.engine.fitter import Fitter
from copmodels.engine.terms import ALL
from copmodels.errors import FormulaError
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Kind
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula.state import State

AnyFit = TypeVar("AnyFit", bound=Fit)
# A saved matrix whose change of coordinates cancels by more than this has too few digits left.
MOST_CANCELLATION = 1e8


def has_saved_likelihood(model: FittedModel, saved: State, among: Sequence[int] | slice = ALL) -> bool:
    """Tell whether a model gives the log-likelihoods that a saved fit has for some components."""
    if not model.spec.smooths and not model.spec.sample.runs_own_code:
        return True
    found, known = model.at.logliks()[0][among], np.asarray(saved["loglik"])[among]
    return np.allclose(found, known, rtol=1e-7, atol=1e-3, equal_nan=True)


def _has_saved_squares(model: FittedModel, saved: State) -> bool:
    """Tell whether margins without a likelihood have the sums of squares in the saved information."""
    spec, same = model.spec, []
    for component in (
        c for c in spec.likelihood.margins if not c.is_likelihood and spec.sample.runs_own_code
    ):
        plain = [
            i
            for i in range(component.block.start, component.block.stop)
            if spec.keys[i].kind is not Kind.SMOOTH
        ]
        root = spec.coordinates.root[component.block][:, plain]
        found = -root.T @ component.hessian(spec.data, model.at.coefs[:, component.block])[0] @ root
        same.append(np.allclose(np.diag(found), np.diag(saved["information"])[plain], rtol=1e-7, atol=0))
    return all(same)


def changed_formula(spec: Specification) -> FormulaError:
    """Return the error for a file whose formula no longer describes its fit."""
    return FormulaError(
        f"The formula {spec.formula.text!r} no longer gives the values that the model was fitted to: a "
        "function of yours, or something that it reads, has changed. Restore it, or fit the model again."
    )


def _congruent(matrix: np.ndarray, change: np.ndarray) -> np.ndarray | None:
    """Return a saved matrix in other coordinates, or None if it must be computed again from the data."""
    result = change @ matrix @ change.T
    largest = np.einsum("ij,ij->i", np.abs(change) @ np.abs(matrix), np.abs(change))
    return None if np.any(largest > MOST_CANCELLATION * np.abs(np.diag(result))) else result


def _covariance(saved: State) -> list[object]:
    """Return the covariance that format 1 names. Its tests and intervals were the large-sample ones."""
    fields = {"cluster": ("groups",), "HAC": ("maxlags",)}.get(saved["kind"], ())
    return [saved["kind"], {name: saved[name] for name in fields} | {"correction": False}]


def fit_of_format_1(kind: type[AnyFit], spec: Specification, saved: State) -> AnyFit:
    """Return the fit that format 1 saved."""
    coordinates, coefs = spec.coordinates, saved["standard"]
    # The standardised coefficients keep the last bits, but serve only while their coordinates are the same.
    if not np.allclose(coordinates.named(coefs[0]), saved["params"], rtol=1e-9, atol=0):
        coefs = coordinates.standardised(saved["params"][None])
    state = {
        name: np.asarray(saved[name])[None]
        for name in ("loglik", "status", "flags", "gradient", "iterations")
    }
    fit = kind.from_state(
        spec,
        state
        | {
            "coefs": coefs,
            "rivals": [np.zeros(0), coefs[:0]],
            "smoothing": saved["smoothing"],
            "cov": _congruent(saved["cov"], coordinates.root),
            "information": _congruent(saved["information"], coordinates.transform.T),
            "estimator": saved["settings"]["estimator"],
            "covariance": _covariance(saved["covariance"]),
            "optimiser": {name: saved["settings"][name] for name in ("method", "maxiter")},
        },
    )
    if not _has_saved_squares(fit, saved):
        raise changed_formula(spec)
    if has_saved_likelihood(fit, saved):
        return fit
    # A smooth's basis may have come out rotated. The data and the smoothing still give the same curve.
    if spec.smooths:
        fitter = Fitter(spec.likelihood, spec.data, fit.settings.optimiser, smoothing=fit.smoothing)
        fit = kind(spec, fit.estimator.run(fitter), fit.settings)
    if not has_saved_likelihood(fit, saved):
        raise changed_formula(spec)
    return fit
