"""Copulas: one class for each, and `get` to find them by name."""

import re

from copmodels.copulas.archimedean import Clayton, Frank, Gumbel, Joe
from copmodels.copulas.base import Copula
from copmodels.copulas.bivariate import AMH, BB1, BB7, FGM, Galambos, Plackett
from copmodels.copulas.elliptical import (
    Gaussian,
    GaussianExchangeable,
    Independence,
    StudentT,
    StudentTExchangeable,
)
from copmodels.copulas.extreme import HuslerReiss, Tawn
from copmodels.copulas.rotated import Rotated, Signed
from copmodels.copulas.serial import GaussianAR1, StudentTAR1
from copmodels.copulas.vines.vine import Vine
from copmodels.errors import InputError, choose
from copmodels.numerics.parameters import Parameter
from copmodels.spellings import value_advice

__all__ = [
    "AMH", "BB1", "BB7", "FGM", "REGISTRY", "Clayton", "Copula", "Frank", "Galambos", "Gaussian",
    "GaussianAR1", "GaussianExchangeable", "Gumbel", "Independence", "Joe", "Parameter", "Plackett",
    "Rotated", "Signed", "StudentT", "StudentTAR1", "StudentTExchangeable", "Vine", "HuslerReiss", "Tawn",
    "get", "register",
]  # fmt: skip

REGISTRY: dict[str, type[Copula]] = {
    family.name: family
    for family in (
        Independence, Gaussian, StudentT, GaussianExchangeable, StudentTExchangeable, GaussianAR1,
        StudentTAR1, Clayton, Gumbel, Frank, Joe, AMH, FGM, Plackett, Galambos, BB1, BB7, HuslerReiss, Tawn,
    )
}  # fmt: skip


def register(family: type[Copula]) -> type[Copula]:
    """Make a copula class known by its `name`, to formulas and to saved results. Works as a decorator."""
    REGISTRY[family.name] = family
    return family


def get(name: str | Copula | type[Copula]) -> Copula:
    """Return a copula.

    Parameters
    ----------
    name : str or Copula
        A family's name, in any letter case. The suffix ``90``, ``180`` or ``270`` rotates it, and
        ``_signed`` lets Clayton, Gumbel or Joe switch sign. ``"normal"`` is ``"gaussian"``, and
        ``"vine"`` is a `Vine` that is yet to be chosen.

    Returns
    -------
    Copula
    """
    if isinstance(name, Copula):
        return name
    if isinstance(name, type):
        if not issubclass(name, Copula):
            remedy = value_advice("copula", name, REGISTRY) or "Subclass copmodels.copulas.Copula."
            raise InputError(f"{name.__name__} is not a copula.", remedy)
        return name()
    text = name.strip().lower() if isinstance(name, str) else ""
    if text == "normal" and text not in REGISTRY:
        return Gaussian()
    match = re.fullmatch(r"(.+?)(90|180|270|_signed)", text)
    # GJRM's codes, such as C90, end like ours, and are refused whole.
    if match is None or name in REGISTRY or value_advice("copula", text, ()):
        known = {**REGISTRY, Vine.name: Vine}
        return known[choose("copula", name, known)]()
    return Signed(get(match[1])) if match[2] == "_signed" else Rotated(get(match[1]), int(match[2]))
