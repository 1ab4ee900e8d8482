"""The Gaussian and t copulas with one correlation, and independence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.copulas.base import MAX_DIM, Box, Copula
from copmodels.copulas.radial import NORMAL, STUDENT, Radial
from copmodels.copulas.unstructured import Unstructured, partial_correlations
from copmodels.errors import InputError
from copmodels.numerics.jet import Floats, Real, chain, total
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.span import Span

CORRELATION = Parameter("theta", "atanh", ceiling=8.0)
# With one correlation, the plain and the exchangeable forms are the same model.
PLAIN_NAMES = {"gaussian_exchangeable": "gaussian", "t_exchangeable": "t"}


class Independence(Copula):
    """No dependence."""

    name = "independence"
    max_dim = MAX_DIM

    def log_density(self, x: Sequence[Real]) -> Real:
        return 0.0 * total(x)

    def distribution(self, x: Sequence[Real]) -> Real:
        return special.expit(x[0]) * special.expit(x[1])

    def conditional(self, x: Sequence[Real]) -> Real:
        return x[1] + 0.0 * x[0]

    def conditional_quantile(self, given: Sequence[Floats], level: Floats) -> Floats:
        return level + 0.0 * sum(given)

    def box(self, given: Sequence[Floats], limits: Box) -> Floats:
        single = super().box
        return np.prod(np.broadcast_arrays(*[single([], [ends]) for ends in limits]), axis=0) + 0.0 * sum(
            given
        )

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], dim: int) -> list[Floats]:
        return list(rng.logistic(size=(dim, *shape)))

    def kendall(self) -> Floats:
        return 0.0

    def tails(self) -> tuple[Floats, Floats]:
        return 0.0, 0.0

    def start(self, correlation: np.ndarray) -> list[Floats]:
        return []


class Elliptical(Copula):
    """An elliptical copula in which every pair has the correlation theta.

    Its public methods also take a correlation matrix for theta.
    """

    max_dim = MAX_DIM
    radial: Radial
    by_pair = True
    most_intervals = Unstructured.most_intervals
    radially_symmetric = True

    @property
    def identity(self) -> str:
        return PLAIN_NAMES.get(self.name, self.name)

    def reductions(self) -> list[Reduction["Elliptical"]]:
        return []

    def for_responses(self, names: Sequence[str]) -> Copula:
        self.check_dim(len(names))
        return Unstructured(self, names) if self.by_pair and len(names) > 2 else self

    def floors(self, dim: int) -> dict[str, float]:
        # At -1 / (dim - 1) itself the correlation matrix is singular.
        return {"theta": -1 / (dim - 1) + 1e-12} if dim > 2 else {}

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        copula, (theta, *shape) = super().stated(dim, params)
        if theta.shape == (dim, dim) and np.allclose(np.diag(theta), 1):
            if not np.allclose(theta, theta.T) or np.linalg.eigvalsh(theta)[0] <= 0:
                raise InputError("A correlation matrix must be symmetric and positive definite.")
            return Unstructured(self, [str(j) for j in range(dim)]), [*partial_correlations(theta), *shape]
        if np.any(theta * (dim - 1) < -1):
            raise InputError(f"A correlation shared by {dim} responses must be above {-1 / (dim - 1):.4g}.")
        return copula, [theta, *shape]

    @staticmethod
    def distance_and_volume(along: Real, length: Real, theta: Real, dim: int) -> tuple[Real, Real]:
        """Return z' R⁻¹ z and log |R|, given the sum of the scores z and that of their squares."""
        across, common = 1.0 - theta, 1.0 + (dim - 1) * theta
        distance = length / across - along**2 * (theta / (across * common))
        return distance, (dim - 1) * np.log(across) + np.log(common)

    def log_density(self, x: Sequence[Real], theta: Real, *shape: Real) -> Real:
        dim, (z, lost, _) = len(x), self.radial.scores(x, *shape)
        squares = [score**2 for score in z]

        def joint(along: Real, length: Real, theta: Real, *shape: Real) -> Real:
            distance, volume = self.distance_and_volume(along, length, theta, dim)
            return self.radial.log_kernel(distance, dim, *shape) - 0.5 * volume

        singles = total(self.radial.log_kernel(square, 1, *shape) for square in squares)
        return chain(joint, total(z), total(squares), theta, *shape) - singles + lost

    def distribution(self, x: Sequence[Real], theta: Real, *shape: Real) -> Real:
        first, second = (self.radial.score(column, *shape) for column in x)
        return self.radial.pair_distribution(first, second, theta, *shape)

    def conditional(self, x: Sequence[Real], theta: Real, *shape: Real) -> Real:
        (first, second), _, lost = self.radial.scores(x, *shape)
        stretch, remaining = self.radial.given(first**2, 1, *shape)
        residual = (second - theta * first) / (stretch * np.sqrt((1.0 - theta) * (1.0 + theta)))
        return self.radial.log_odds(residual, *remaining) + lost

    def log_mixed(self, points: Sequence[Real], intervals: Sequence[Span], theta: Real, *shape: Real) -> Real:
        general = Unstructured(self, [str(j) for j in range(len(points) + len(intervals))])
        return general.log_mixed(
            points, intervals, *[theta / (1.0 + j * theta) for j, _ in general.edges], *shape
        )

    def _factor(self, dim: int, theta: Floats) -> np.ndarray:
        """Return the Cholesky factor of the correlation matrix, in closed form."""
        theta, k = np.asarray(theta)[..., None], np.arange(dim)
        diagonal = np.sqrt((1 - theta) * (1 + k * theta) / (1 + (k - 1) * theta))
        below = theta * (1 - theta) / (1 + (k - 1) * theta) / diagonal
        return np.tri(dim, k=-1) * below[..., None, :] + np.eye(dim) * diagonal[..., None, :]

    def conditional_quantile(
        self, given: Sequence[Floats], level: Floats, theta: Floats, *shape: Floats
    ) -> Floats:
        return self.radial.conditional_quantile(self._factor(len(given) + 1, theta), given, level, shape)

    def box(self, given: Sequence[Floats], limits: Box, theta: Floats, *shape: Floats) -> Floats:
        dim = len(given) + len(limits)
        if dim <= 2:
            return super().box(given, limits, theta, *shape)
        return self.radial.box(self._factor(dim, theta), given, limits, shape)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, theta: Floats, *radial_shape: Floats
    ) -> list[Floats]:
        noise = rng.standard_normal((dim, *shape))
        mean = noise.mean(axis=0)
        normals = np.sqrt(1 - theta) * (noise - mean) + np.sqrt(1 + (dim - 1) * theta) * mean
        return self.radial.mixed(rng, normals, radial_shape)

    def kendall(self, theta: Floats, *shape: Floats) -> Floats:
        return 2 / np.pi * np.arcsin(theta) + 0.0 * sum(shape)

    def tails(self, theta: Floats, *shape: Floats) -> tuple[Floats, Floats]:
        return (self.radial.tail(theta, *shape),) * 2

    def start(self, correlation: np.ndarray) -> list[Floats]:
        dim = correlation.shape[-1]
        mean = (correlation.sum(axis=(1, 2)) - dim) / (dim * (dim - 1))
        return [mean[:, None], *self.radial.start]


class Gaussian(Elliptical):
    """Gaussian: symmetric, without tail dependence."""

    name = "gaussian"
    title = "Gaussian"
    parameters = (CORRELATION,)
    radial = NORMAL

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        if len(x) > 2:
            return super().log_density(x, theta)
        # The density of the second score given the first, over its own, takes half the steps.
        (first, second), rest = map(self.radial.score, x), (1.0 - theta) * (1.0 + theta)
        return 0.5 * (second**2 - (second - theta * first) ** 2 / rest - np.log(rest))


class StudentT(Elliptical):
    """Student's t, with df degrees of freedom: symmetric, and dependent in both tails."""

    name = "t"
    parameters = (CORRELATION, Parameter("df", "log", above="a Gaussian copula"))
    radial = STUDENT

    def reductions(self) -> list[Reduction[Elliptical]]:
        return [Reduction("df", np.inf, Gaussian())]


class GaussianExchangeable(Gaussian):
    """The Gaussian copula with one predictor for all pairs."""

    name = "gaussian_exchangeable"
    title = "Gaussian exchangeable"
    by_pair = False


class StudentTExchangeable(StudentT):
    """The t copula with one predictor for all pairs."""

    name = "t_exchangeable"
    by_pair = False
