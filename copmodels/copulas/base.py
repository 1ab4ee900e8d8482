"""What every copula offers, derived from the few methods that each one states."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.interpolate import make_interp_spline

from copmodels.arguments import Seed
from copmodels.calls import checked_call
from copmodels.copulas.mixed import log_dependence_among
from copmodels.copulas.rectangles import log_dependence, log_pair_probability
from copmodels.errors import InputError
from copmodels.margins import Margin
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Named, Parameter, Reduction, checked, checked_log_odds
from copmodels.numerics.quadrature import Rule, blockwise, integrate, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.sizes import require_within

MAX_DIM = 50
# A box is a signed sum over its corners, and each lower limit doubles their number.
MAX_CORNERS = 2**12
# Up to this many rows, a slow function is quicker than a table of it.
FEW_ROWS = 64
Pair = tuple[int, int]
"""The positions of two responses."""
Box = Sequence[tuple[Floats, Floats]]
"""The lower and upper limit of each response, as log-odds."""
_TAU_TABLES: dict[tuple[type, str, Parameter], tuple[np.ndarray, np.ndarray]] = {}


class Copula(Named):
    """The dependence between responses.

    A subclass for two exchangeable responses sets `name` and `parameters`, and writes `log_density`,
    `distribution` and `conditional` as plain NumPy arithmetic. These take `x`, a list with each response's
    probability as log-odds, which keeps both tails exact. Derivatives, Kendall's tau, sampling and the
    likelihood of discrete responses follow from them.

    Attributes
    ----------
    max_dim : int
        The most responses that it joins.
    kinked : bool
        Whether the log density has a corner as a function of a parameter.
    edges : sequence of pairs
        The pair of responses that each of the leading parameters belongs to. It is empty where all pairs are
        alike.
    by_pair : bool
        Whether a model of three or more responses has `edges`.
    most_intervals : int
        The most responses, of three or more, that `log_mixed` takes as intervals.
    radially_symmetric : bool
        Whether reversing every response leaves it as it is.
    is_layered : bool
        Whether some parameters act on what others give, so that all are coupled in every row.
    reads_margins : sequence of int
        The responses whose point masses shape the dependence of others. See `with_margins`.
    """

    name = "copula"
    parameters: tuple[Parameter, ...] = ()
    max_dim = 2
    kinked = False
    edges: Sequence[Pair] = ()
    by_pair = False
    most_intervals = 0
    radially_symmetric = False
    is_layered = False
    reads_margins: Sequence[int] = ()

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        """Return the log density."""
        raise NotImplementedError

    def distribution(self, x: Sequence[Real], *params: Real) -> Real:
        """Return the distribution function."""
        raise NotImplementedError

    def conditional(self, x: Sequence[Real], *params: Real) -> Real:
        """Return the log-odds of P(V <= v | U = u), for two responses."""
        raise NotImplementedError

    def log_likelihood(self, spans: Sequence[Span], *params: Real) -> Real:
        """Return each row's log-likelihood less that of its margins, for points and intervals alike."""
        return log_dependence(self, spans, params)

    def log_likelihood_among(self, kept: Sequence[int], spans: Sequence[Span], *params: Real) -> Real:
        """Return the exact `log_likelihood` of some responses alone, which have these spans."""
        if len(kept) > 2:
            return log_dependence_among(self, kept, spans, params)
        copula, values = self.among(kept, *params)
        return copula.log_likelihood(spans, *values)

    def log_mixed(self, points: Sequence[Real], intervals: Sequence[Span], *params: Real) -> Real:
        """Return the log density of the first responses, plus log P(the rest are in `intervals` | them)."""
        raise NotImplementedError

    def pairs(self, dim: int) -> list[Pair]:
        """Return the pairs of responses whose dependence it describes."""
        return list(combinations(range(dim), 2))

    def given(self, pair: Pair) -> list[int]:
        """Return the responses that the dependence of one of its `pairs` is conditional on."""
        return []

    def of_pair(self, pair: Pair, *params: Real) -> tuple[Copula, Sequence[Real]]:
        """Return the copula of a pair, conditional on the responses `given`, and its parameters."""
        return self.among(pair, *params)

    def seen_by(self, pairs: Sequence[Pair], spans: Sequence[Span], *params: Real) -> list[list[Span]]:
        """Return the two spans that `of_pair` joins, for each of some pairs."""
        return [[spans[j] for j in pair] for pair in pairs]

    def is_pairwise(self, are_points: Sequence[bool]) -> bool:
        """Tell whether `log_likelihood` sums over pairs, given which responses are always points."""
        return len(are_points) > 2 and bool(self.parameters) and not all(are_points)

    @property
    def core(self) -> Copula:
        """The family before any rotation, and before each pair gets a parameter."""
        return self

    @property
    def identity(self) -> str:
        """Text that two copulas of the same responses share exactly if they are the same model."""
        return self.name

    def simplified(self) -> Copula:
        """Return the same copula without a rotation that changes nothing."""
        return self

    def reductions(self) -> list[Reduction[Copula]]:
        """Return the simpler copulas, bar independence, that this becomes when one parameter is held."""
        return []

    def involved(self, pair: Pair) -> list[int]:
        """Return the positions of the parameters on which the copula of one pair depends."""
        return list(range(len(self.parameters)))

    def conditional_quantile(self, given: Sequence[Floats], level: Floats, *params: Floats) -> Floats:
        """Return the last response's quantile at `level`, given the others, all as log-odds."""
        return invert(lambda v, u, *params: self.conditional([u, v], *params), level, *given, *params)

    def nodes_given(self, count: int, rule: Rule) -> tuple[Callable[..., Floats], np.ndarray]:
        """Return the nodes of the last response's law, as a function of `count` others, and their weights."""
        return lambda given, *params: self.conditional_quantile(given, rule.nodes, *params), rule.weights

    def kendall(self, *params: Floats) -> Floats:
        """Return Kendall's tau."""
        rule = tanh_sinh(1 / 8, 2.6)

        def along_u(u: np.ndarray, *params: np.ndarray) -> np.ndarray:
            return integrate(
                lambda w, u, *p: self.distribution([u, self.conditional_quantile([u], w, *p)], *p),
                rule,
                u,
                *params,
            )

        return self.by_interpolation(lambda *p: 4.0 * integrate(along_u, rule, *p) - 1.0, *params)

    def tails(self, *params: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of lower and upper tail dependence."""
        # Far enough to show the limit, and near enough for plain arithmetic on probabilities.
        far = np.array(20.0)
        lower, upper = (
            special.expit(-side * self.conditional([side * far] * 2, *params)) for side in (-1, 1)
        )
        return 2.0 * lower, 2.0 * upper

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        """Draw each response's probability, as log-odds."""
        first, level = rng.logistic(size=(2, *shape))
        return [first, self.conditional_quantile([first], level, *params)]

    def start(self, correlation: np.ndarray) -> list[Floats]:
        """Return starting values from a batch of correlation matrices of normal scores."""
        pairs = np.triu_indices(correlation.shape[-1], 1)
        tau = (2 / np.pi * np.arcsin(correlation[:, pairs[0], pairs[1]])).mean(axis=1, keepdims=True)
        first, *rest = self.parameters
        others = [parameter.from_predictor(-np.ones(1)) for parameter in rest]
        key = (type(self), self.name, first)
        if key not in _TAU_TABLES:
            grid = (
                np.sinh(np.linspace(-2.0, 2.0, 16))
                if first.link != "identity"
                else np.sinh(np.linspace(-4, 4, 24))
            )
            taus = self.kendall(first.from_predictor(grid), *others)
            _TAU_TABLES[key] = np.sort(taus), grid[np.argsort(taus)]
        return [first.from_predictor(np.interp(tau, *_TAU_TABLES[key])), *others]

    def for_responses(self, names: Sequence[str]) -> Copula:
        """Return the copula with the parameters that a model of these responses has."""
        self.check_dim(len(names))
        return self

    def as_recorded(self, margins: Sequence[Margin], censored: Collection[int], has_gaps: bool) -> Copula:
        """Return the copula of responses with these margins, some `censored`, and perhaps some unseen."""
        return self

    def with_margins(self, margins: Mapping[int, tuple[Margin, int]]) -> Copula:
        """Return the copula whose parameters are followed by so many of each margin in `reads_margins`."""
        return self

    def floors(self, dim: int) -> dict[str, float]:
        """Return the least value of each parameter whose link reaches lower than `dim` responses allow."""
        return {}

    def nearest_valid(self, dim: int, params: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the parameters, with any that lies under one of its `floors` raised to that."""
        floors = self.floors(dim)
        return [
            np.maximum(value, floors[parameter.name]) if parameter.name in floors else value
            for parameter, value in zip(self.parameters, params)
        ]

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        """Return the copula of some responses, in the order given, and its parameters."""
        return self, params

    def corner(self, given: Sequence[Floats], below: Sequence[Floats], *params: Floats) -> Floats:
        """Return P(the last responses are at most `below` | the first equal `given`), for values only."""
        raise NotImplementedError

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        """Return P(the last responses lie within `limits` | the first equal `given`), for values only.

        Each limit is a pair of log-odds, which may be infinite.
        """
        if len(given) + len(limits) <= 2:
            spans = [Span.between(*np.broadcast_arrays(*ends)) for ends in limits]
            if len(given) + len(limits) == 1:
                result = np.exp(spans[0].log_probability())
            else:
                first, second = [*map(Span.point, given), *spans]
                result = np.exp(log_pair_probability(self, first, second, params))
            return np.where(
                np.any(np.broadcast_arrays(*[low >= high for low, high in limits]), axis=0), 0.0, result
            )
        sides = [
            [(high, 1.0), (low, -1.0)] if np.any(low > -np.inf) else [(high, 1.0)] for low, high in limits
        ]
        if np.prod([len(side) for side in sides], dtype=float) > MAX_CORNERS:
            raise InputError("An Archimedean probability may have lower limits on at most 12 responses.")
        terms = (
            np.prod([sign for _, sign in ends])
            * self.corner(given, [np.clip(x, -700, 700) for x, _ in ends], *params)
            for ends in product(*sides)
        )
        return np.clip(sum(terms), 0.0, 1.0)

    def by_interpolation(self, function: Callable[..., Floats], *params: Floats) -> Floats:
        """Return a slow, smooth function of the parameters, from a table where it has many rows."""
        if len(params) > 1 or np.size(params[0]) <= FEW_ROWS:
            return function(*params)
        parameter = self.parameters[0]
        eta = parameter.to_predictor(params[0])
        eta = np.arcsinh(np.clip(eta, *((-1e4, 1e4) if parameter.link == "identity" else (-20, 20))))
        if np.isnan(eta).all():
            return eta
        low, high = np.nanmin(eta) - 0.01, np.nanmax(eta) + 0.01
        grid = np.linspace(low, high, 6 + int(25 * (high - low)))
        return make_interp_spline(grid, function(parameter.from_predictor(np.sinh(grid))), k=5)(eta)

    @cached_property
    def independence_on_boundary(self) -> bool:
        """Whether the responses are independent only in a limit of the parameters."""
        return any(
            parameter.below or parameter.above for parameter in self.parameters if parameter.link != "atanh"
        )

    def check_dim(self, dim: int) -> None:
        """Raise an `InputError` unless the copula joins this many responses."""
        if not 2 <= dim <= self.max_dim:
            allowed = "exactly 2" if self.max_dim == 2 else f"2 to {self.max_dim}"
            message = f"The {self.name} copula joins {allowed} responses, not {dim}."
            if self.max_dim == 2 and dim > 2:
                message += " For more, use 'gaussian', 't', 'clayton', 'gumbel', 'frank' or 'joe'."
            raise InputError(message)

    def __repr__(self) -> str:
        return f"<{self.name} copula>"

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        """Check the parameters that a user gives for `dim` responses; return a copula and its values."""
        self.check_dim(dim)
        return self, checked(self, params)

    def _rows(
        self, method: Callable[..., Floats], u: ArrayLike, params: Sequence[ArrayLike], dim: int | None = None
    ) -> np.ndarray:
        x = list(np.moveaxis(np.atleast_1d(checked_log_odds(u)), -1, 0))
        if dim not in (None, len(x)):
            raise InputError(f"This function is defined for two responses, and u has {len(x)} columns.")
        copula, values = self.stated(len(x), params)
        return blockwise(lambda *a: method(copula, a[: len(x)], *a[len(x) :]), *x, *values)[()]

    @quiet
    def logpdf(self, u: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the log density at the rows of `u`, of shape (n, d)."""
        return self._rows(lambda copula, x, *p: copula.log_density(_finite(x), *p), u, params)

    def pdf(self, u: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the density at the rows of `u`, of shape (n, d)."""
        return np.exp(self.logpdf(u, *params))

    @quiet
    def cdf(self, u: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the distribution function at the rows of `u`, of shape (n, d)."""
        return self._rows(lambda copula, x, *p: copula.box([], [(-np.inf, end) for end in x], *p), u, params)

    @quiet
    def hfunc(self, u: ArrayLike, *params: ArrayLike, given: int = 0) -> np.ndarray:
        """Return P(V <= v | U = u) = dC/du at rows (u, v); with ``given=1``, P(U <= u | V = v)."""

        def h(copula: Copula, x: Sequence[Floats], *params: Floats) -> Floats:
            copula, values = copula.among([given, 1 - given], *params)
            return copula.box(_finite([x[given]]), [(-np.inf, x[1 - given])], *values)

        return self._rows(h, u, params, dim=2)

    @quiet
    def hinv(self, u: ArrayLike, *params: ArrayLike, given: int = 0) -> np.ndarray:
        """Invert `hfunc`: return v at rows (u, p); with ``given=1``, u at rows (p, v)."""

        def inverse(copula: Copula, x: Sequence[Floats], *params: Floats) -> Floats:
            copula, values = copula.among([given, 1 - given], *params)
            return special.expit(copula.conditional_quantile(_finite([x[given]]), x[1 - given], *values))

        return self._rows(inverse, u, params, dim=2)

    @quiet
    def tau(self, *params: ArrayLike) -> np.ndarray:
        """Return Kendall's tau."""
        return np.asarray(self.kendall(*checked(self, params)))[()]

    @quiet
    def tau_inverse(self, tau: ArrayLike, *others: ArrayLike) -> np.ndarray:
        """Return the theta that has Kendall's `tau`, given the values of any other parameters."""
        if not self.parameters:
            raise InputError(f"The {self.name} copula has no parameter.")
        first = self.parameters[0]
        rest = checked(self, (first.from_predictor(0.0), *others))[1:]
        sign = np.sign(
            np.diff(self.kendall(first.from_predictor(np.array([0.0, 1.0])), *[np.mean(r) for r in rest]))
        )[0]
        eta = invert(
            lambda eta, *rest: sign * self.kendall(first.from_predictor(eta), *rest),
            sign * np.asarray(tau),
            *rest,
        )
        if np.any(np.isnan(eta) & ~np.isnan(tau)):
            raise InputError(
                f"The {self.name} copula cannot reach that Kendall's tau. Try a rotation or 'frank'."
            )
        return first.from_predictor(eta)[()]

    @quiet
    def tail_dependence(self, *params: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients of lower and upper tail dependence."""
        values = checked(self, params)
        lower, upper, *_ = np.broadcast_arrays(*self.tails(*values), *values)
        return lower[()], upper[()]

    @quiet
    @checked_call
    def rvs(self, *params: ArrayLike, size: int | None = None, dim: int = 2, rng: Seed = None) -> np.ndarray:
        """Draw `size` rows of `dim` probabilities. Parameters may differ by row."""
        require_within("dim", dim)
        require_within("simulated values", dim, *np.atleast_1d(1 if size is None else size))
        copula, values = self.stated(dim, params)
        shape = np.broadcast_shapes(*map(np.shape, values), (1,) if size is None else size)
        return special.expit(
            np.stack(copula.sample(np.random.default_rng(rng), shape, dim, *values), axis=-1)
        )


def _finite(x: Sequence[Floats]) -> list[Floats]:
    """Move probabilities of exactly 0 or 1 to the nearest that a float can tell from them."""
    return [np.clip(column, -745.0, 745.0) for column in x]
