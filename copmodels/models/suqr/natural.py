"""A posterior's draws on the scales on which users read them."""

from typing import NamedTuple

import numpy as np

from copmodels.fitted.keys import Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Draws
from copmodels.numerics.branches import quiet
from copmodels.predict.dependence import distinct_pairs, mean_measures, pair_name


class NaturalDraws(NamedTuple):
    """Draws by name.

    Attributes
    ----------
    columns : dict of ndarray
    rescaled : list of str
        The columns that are not coefficients.
    dependence : list of str
        The copula's parameters, coefficients and correlations.
    taus : list of str
    """

    columns: dict[str, np.ndarray]
    rescaled: list[str]
    dependence: list[str]
    taus: list[str]


@quiet
def natural_draws(model: FittedModel, draws: Draws) -> NaturalDraws:
    """Return draws of each constant sigma and copula parameter on its own scale, and of Kendall's tau.

    Coefficients of anything else are as they were. A correlation matrix gives ordinary correlations.
    """
    spec, named, taus = model.spec, draws.values(model.coefficients), {}
    columns: dict[str, np.ndarray] = {}
    dependence: list[str] = []
    edges = spec.copula.edges
    partials = [] if spec.copula.is_layered else spec.dependence[: len(edges)]
    for equation in spec.equations:
        found = {}
        if equation.role is Role.LOCATION or not equation.design.is_constant:
            found = dict(zip(spec.names[equation.columns], named[:, equation.columns].T))
        elif equation not in partials:
            found = {equation.label: equation.parameter.from_predictor(named[:, equation.columns.start])}
        columns |= found
        if equation.role is Role.DEPENDENCE:
            dependence += found
    for pair in distinct_pairs(spec) if spec.likelihood.is_joined else ():
        means, suffix = mean_measures(model, pair), f"({pair_name(spec, pair, ',')})" if edges else ""
        taus[f"tau{suffix}"] = draws.values(means["tau"])[:, 0]
        if partials:
            columns[f"rho{suffix}"] = draws.values(means["theta"])[:, 0]
            dependence.append(f"rho{suffix}")
    columns |= taus
    return NaturalDraws(columns, [name for name in columns if name not in spec.names], dependence, list(taus))
