"""The parameters of families, and the links that map linear predictors to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.errors import InputError, choose
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.special import log_softplus, odds_of_hazard
from copmodels.numerics.tails import normal_log_odds, normal_score

INF = float("inf")


@dataclass(frozen=True)
class Link:
    """A map from a linear predictor onto the range of a parameter.

    A link onto (0, 1) yields log-odds, so that a probability near one keeps its precision.
    """

    inverse: Callable[[Real], Real]
    forward: Callable[[Floats], Floats]
    range: tuple[float, float]

    @property
    def gives_log_odds(self) -> bool:
        return self.range == (0, 1)


LINKS = {
    "identity": Link(lambda eta: eta, lambda x: x, (-INF, INF)),
    "log": Link(np.exp, np.log, (0, INF)),
    "log_minus_one": Link(lambda eta: 1.0 + np.exp(eta), lambda x: np.log(x - 1.0), (1, INF)),
    # A Tweedie power stops short of 1 and 2, where its series would have no end.
    "power": Link(
        lambda eta: 1.01 + 0.98 * special.expit(eta), lambda x: special.logit((x - 1.01) / 0.98), (1.01, 1.99)
    ),
    # A share, or a correlation that is not negative. Unlike a probability, it reaches the family as it is.
    "log_odds": Link(special.expit, special.logit, (0, float(np.nextafter(1, 2)))),
    "atanh": Link(np.tanh, np.arctanh, (-1, 1)),
    "logit": Link(lambda eta: eta, lambda x: x, (0, 1)),
    "probit": Link(normal_log_odds, normal_score, (0, 1)),
    "cloglog": Link(odds_of_hazard, log_softplus, (0, 1)),
    "loglog": Link(lambda eta: -odds_of_hazard(-eta), lambda x: -log_softplus(-x), (0, 1)),
}
UNIT_LINKS = tuple(name for name, link in LINKS.items() if link.gives_log_odds)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a margin or copula.

    Parameters
    ----------
    name : str
        Its name in formulas and coefficients.
    link : str
        A key of `LINKS`. Under a link onto (0, 1), the family's methods receive log-odds.
    below, above : str, optional
        What the family becomes as the predictor falls, or rises, without end, where that is still a
        proper model. An estimate there is reported as on the boundary; any other has run away.
    ceiling : float
        A size of the predictor past which a fit that is still improving has run away.
    shared_name : str, optional
        The name that it shares with the same parameter of other pairs, such as ``theta``.
    variance_power : float
        For a margin's second parameter under a log link, the power of it that the variance grows with.
        Intervals then allow for its bias in small samples.
    trades_off : bool
        Whether a copula's other parameters make up for it, along a ridge that is straight on its own scale.
    in_curve : bool
        Whether it is one coefficient of the family's own penalised curve, which means nothing alone.
    is_given : bool
        Whether the left side of the formula gives it, as it does a binomial's trials.
    """

    name: str
    link: str = "identity"
    below: str = ""
    above: str = ""
    ceiling: float = INF
    shared_name: str = ""
    variance_power: float = 0.0
    in_curve: bool = False
    is_given: bool = False
    trades_off: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", choose("link", self.link, LINKS))

    @property
    def stem(self) -> str:
        """The name without any pair."""
        return self.shared_name or self.name

    @property
    def takes_formula(self) -> bool:
        """Whether a part of a formula may predict it."""
        return not (self.in_curve or self.is_given)

    def from_predictor(self, eta: Real) -> Real:
        """Return the parameter as the family's methods take it."""
        return LINKS[self.link].inverse(eta)

    def to_predictor(self, working: Floats) -> Floats:
        """Undo `from_predictor`."""
        return LINKS[self.link].forward(working)

    def natural(self, working: Floats) -> Floats:
        """Return the parameter as users state it."""
        return special.expit(working) if LINKS[self.link].gives_log_odds else working

    def working(self, natural: ArrayLike) -> np.ndarray:
        """Check a value that a user states, and return it as the family's methods take it."""
        value, link = np.asarray(natural, dtype=float), LINKS[self.link]
        low, high = link.range
        if np.any((value < low) | (value > high)):
            raise InputError(f"The parameter {self.name!r} must lie between {low:g} and {high:g}.")
        return special.logit(value) if link.gives_log_odds else value


class Named:
    """A margin or a copula: its `name` in code, and its `title` in prose, which by default is the same."""

    name: str
    title: str

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and "title" not in vars(cls):
            cls.title = cls.name.replace("_", " ")


Family = TypeVar("Family")


class Reduction(NamedTuple, Generic[Family]):
    """A simpler family that a margin or copula becomes when one of its parameters is held.

    Attributes
    ----------
    parameter : str
    predictor : float
        Where that parameter's predictor is held. It is infinite if the simpler family is only a limit.
    family : Margin or Copula
        Its parameters are those that remain, in order.
    """

    parameter: str
    predictor: float
    family: Family


class Parametric(Protocol):
    """What margins and copulas have in common."""

    name: str
    parameters: tuple[Parameter, ...]


def checked(family: Parametric, values: Sequence[ArrayLike]) -> list[np.ndarray]:
    """Check the parameters that a user gives to a family, and return them as its methods take them."""
    if len(values) != len(family.parameters):
        names = ", ".join(parameter.name for parameter in family.parameters) or "none"
        raise InputError(f"The parameters of {family.name!r} are: {names}. Got {len(values)}.")
    return [parameter.working(value) for parameter, value in zip(family.parameters, values)]


def checked_log_odds(probability: ArrayLike) -> np.ndarray:
    """Return the log-odds of probabilities that a user gives."""
    value = np.asarray(probability, dtype=float)
    if np.any((value < 0) | (value > 1)):
        raise InputError("Probabilities must lie between 0 and 1.")
    return special.logit(value)
