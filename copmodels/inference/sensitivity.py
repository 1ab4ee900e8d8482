"""Refits that hold the dependence between a mediator's error and an outcome's at a stated value."""

from dataclasses import replace

import numpy as np

from copmodels.engine.estimators import FULL_LIKELIHOOD
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.inference.nested import restricted_spec


def held_at_tau(model: FittedModel, tau: object) -> Fit:
    """Fit a model of two responses again, under a Gaussian copula or its own, with Kendall's tau held."""
    spec = model.spec
    if isinstance(tau, bool) or not isinstance(tau, int | float | np.number) or not -1 < float(tau) < 1:
        raise InputError(f"Each tau must be a number strictly between -1 and 1, such as 0.2; got {tau!r}.")
    if not isinstance(model, Fit) or len(spec.responses) != 2 or spec.likelihood.ranked:
        raise UnsupportedError(
            "The sensitivity analysis refits by full ML a model whose only responses are the mediator and "
            "the outcome.",
            "Fit those two with cm.copreg and parametric margins, or leave out tau.",
        )
    is_own = len(spec.copula.parameters) == 1 and not spec.copula.is_layered
    copula = restricted_spec(spec, None, "independence" if not tau else spec.family if is_own else "gaussian")
    if tau:
        (parameter,) = copula.copula.parameters
        held = float(parameter.to_predictor(copula.copula.tau_inverse(float(tau))))
        copula = restricted_spec(copula, f"{parameter.name} ~ 0 + offset({held!r})", None)
    fit = Fit.of(copula, replace(model.settings, estimator=FULL_LIKELIHOOD))
    if not fit.converged:
        raise DataError(f"The fit with tau held at {tau:g} did not converge.", "Try values nearer zero.")
    return fit
