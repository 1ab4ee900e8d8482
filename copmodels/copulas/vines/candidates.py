"""The families that a vine's pairs are chosen among, and where their fits start."""

from collections.abc import Sequence

import numpy as np

from copmodels.copulas.base import Copula
from copmodels.copulas.rotated import Reflected, Rotated
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats

FAMILIES = ("independence", "gaussian", "t", "clayton", "gumbel", "frank", "joe", "bb1", "bb7")
# The predictors at which a family's tau is tabulated.
LEVELS = np.linspace(-6.0, 3.0, 19)
_TAUS: dict[tuple[type, str], np.ndarray] = {}


def is_one_sided(copula: Copula) -> bool:
    """Tell whether a family's dependence has one sign, since every parameter has a limit below alone."""
    limits = [(bool(p.below), p.link) for p in copula.parameters]
    return any(below for below, _ in limits) and all(link not in ("atanh", "identity") for _, link in limits)


def with_rotations(families: Sequence[Copula]) -> list[Copula]:
    """Return each family once, and the rotations of those that are one-sided and not rotated already."""
    found: dict[str, Copula] = {}
    for family in families:
        turns = (90, 180, 270) if is_one_sided(family) and not isinstance(family, Reflected) else ()
        found |= {copula.identity: copula for copula in (family, *(Rotated(family, turn) for turn in turns))}
    return list(found.values())


@quiet
def pair_start(copula: Copula, correlation: np.ndarray) -> list[Floats]:
    """Return starting values from a batch of correlations of normal scores."""
    if len(copula.parameters) == 1 or not all(parameter.below for parameter in copula.parameters):
        return copula.start(np.where(np.eye(2), 1.0, correlation[:, None, None]))
    # Later trees are weakly dependent, which needs all such parameters near their limits, and not just one.
    key = type(copula.core), copula.name
    if key not in _TAUS:
        _TAUS[key] = np.asarray(copula.kendall(*(p.from_predictor(LEVELS) for p in copula.parameters)))
    sign = np.sign(_TAUS[key][-1])
    level = np.interp(sign * 2 / np.pi * np.arcsin(correlation), sign * _TAUS[key], LEVELS)
    return [parameter.from_predictor(level[:, None]) for parameter in copula.parameters]
