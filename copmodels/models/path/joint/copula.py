"""The elliptical copula of a recursive system that leaves some paths out."""

from collections.abc import Sequence

import numpy as np

from copmodels.copulas import Copula
from copmodels.copulas.elliptical import Elliptical
from copmodels.copulas.radial import Radial
from copmodels.copulas.unstructured import Unstructured, partial_correlations
from copmodels.numerics.jet import Floats, Product, Real, chain, compose, order_of, total, value_of
from copmodels.numerics.parameters import Parameter


class Recursive(Unstructured):
    """A Gaussian or t copula in which each variable depends on the earlier ones only through its parents.

    It is the copula of y = By + e, with e spherical. Its parameters are the free entries of B, any values
    of which are valid.

    Parameters
    ----------
    base : Copula
    names : sequence of str
    parents : sequence of sequence of int
        For each variable, the earlier ones that it is regressed on.
    """

    def __init__(self, base: Elliptical, names: Sequence[str], parents: Sequence[Sequence[int]]) -> None:
        super().__init__(base, names)
        self.parents = [list(inputs) for inputs in parents]
        self.edges = [(source, target) for target, inputs in enumerate(parents) for source in inputs]
        self.sources, self.targets = np.transpose(self.edges)
        slopes = (
            Parameter(f"theta({names[j]},{names[i]})", ceiling=1e5, shared_name="theta")
            for j, i in self.edges
        )
        self.parameters = (*slopes, *base.parameters[1:])

    def for_responses(self, names: Sequence[str]) -> Copula:
        return self

    def _reduced_form(self, slopes: Sequence[Real]) -> np.ndarray:
        """Return (I - B)⁻¹, which is the Cholesky factor of the covariance of y."""
        values = np.stack(np.broadcast_arrays(*map(value_of, slopes)), axis=-1)
        form = np.zeros((*values.shape[:-1], 1, 1)) + np.eye(self.max_dim)
        for a, (source, target) in enumerate(self.edges):
            form[..., target, :] += values[..., a, None] * form[..., source, :]
        return form

    def factor(self, *params: Real) -> np.ndarray:
        form = self._reduced_form(self._split(params)[0])
        return form / np.linalg.norm(form, axis=-1, keepdims=True)

    def _variances(self, slopes: Sequence[Real]) -> list[Real]:
        """Return the variance of each y, with its derivatives in closed form."""
        form, order = self._reduced_form(slopes), order_of(slopes)
        covariance, variances = form @ np.swapaxes(form, -1, -2), []
        upstream = self._reduced_form([1.0] * len(slopes))[:, self.targets] > 0
        for v, reaching in enumerate(map(np.flatnonzero, upstream)):
            source, target, inputs = (
                self.sources[reaching],
                self.targets[reaching],
                [slopes[a] for a in reaching.tolist()],
            )
            onward, shared = form[..., v, target], covariance[..., v, source]
            gradient = dict(enumerate(np.moveaxis(2.0 * onward * shared, -1, 0)))
            variance = compose(covariance[..., v, v], gradient, None, inputs)
            if inputs and order == 2:
                half = onward[..., :, None] * (
                    2.0 * form[..., source[:, None], target] * shared[..., None, :]
                    + covariance[..., source[:, None], source] * onward[..., None, :]
                )
                grads = [slope.grad for slope in inputs]
                variance.products += (Product(1.0, grads, grads, half),)
            variances.append(variance)
        return variances

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        slopes, shape = self._split(params)
        (z, lost, _), variances = self.radial.scores(x, *shape), self._variances(slopes)
        y = [np.sqrt(variance) * score for variance, score in zip(variances, z)]
        errors = list(y)
        for slope, (source, target) in zip(slopes, self.edges):
            errors[target] = errors[target] - slope * y[source]
        square = total(error**2 for error in errors)
        joint = chain(lambda square, *shape: self.radial.log_kernel(square, len(x), *shape), square, *shape)
        volume = total(0.5 * np.log(variance) for variance in variances)
        return joint + (volume + lost) - total(self.radial.log_kernel(score**2, 1, *shape) for score in z)

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        partials = partial_correlations(correlation_matrix(self, self.max_dim, params))
        return Unstructured(self.base, self.names).among(kept, *partials, *self._split(params)[1])

    def _regressions(self, correlation: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Regress each variable on its parents. Return the entries of B, and the residual spreads."""
        spread, slopes = np.ones(correlation.shape[:2]), []
        for v, inputs in enumerate(self.parents):
            cross = correlation[:, inputs, v]
            coefs = np.linalg.solve(correlation[:, inputs][:, :, inputs], cross[..., None])[..., 0]
            spread[:, v] = np.sqrt(1.0 - (coefs * cross).sum(axis=1))
            slopes += list((coefs * spread[:, inputs] / spread[:, v, None]).T)
        return slopes, spread

    def start(self, correlation: np.ndarray) -> list[Floats]:
        return [*(slope[:, None] for slope in self._regressions(correlation)[0]), *self.radial.start]

    def covariance(self, cross: np.ndarray) -> np.ndarray:
        """Return the covariance matrices that least squares implies for a batch of mean cross-products."""
        scale = np.sqrt(np.diagonal(cross, 0, 1, 2))
        slopes, spread = self._regressions(cross / scale[:, None] / scale[..., None])
        root = (scale * spread)[..., None] * self._reduced_form(slopes)
        return root @ root.swapaxes(1, 2)

    def implied_spread(self, correlation: np.ndarray) -> np.ndarray:
        """Return the standard deviations that least squares implies for standardised variables."""
        slopes, spread = self._regressions(correlation)
        return spread * np.linalg.norm(self._reduced_form(slopes), axis=-1)


def radial_of(copula: Copula) -> Radial | None:
    """Return the spherical distribution of a Gaussian or t copula, or None for any other."""
    return copula.radial if isinstance(copula, Elliptical | Unstructured) else None


def correlation_matrix(copula: Copula, dim: int, params: Sequence[Floats]) -> np.ndarray:
    """Return the correlation matrices of a copula, along the last two axes.

    A copula without a matrix of its inputs gets the one whose elliptical copula has its Kendall's tau.
    """
    if isinstance(copula, Unstructured):
        factor = copula.factor(*params)
        matrix = factor @ np.swapaxes(factor, -1, -2)
    else:
        matrix = np.sin(0.5 * np.pi * np.asarray(copula.kendall(*params)))[..., None, None]
    return np.where(np.eye(dim, dtype=bool), 1.0, matrix)
