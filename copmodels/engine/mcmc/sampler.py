"""Markov chains that advance together, as the rows of one array."""

from __future__ import annotations

import numpy as np
from scipy import special

from copmodels.engine.mcmc.approximation import Approximation, Target, climb, fit_normal, matrix_power
from copmodels.numerics.branches import quiet

# A mode this far below the best, in log density, holds too little mass to be given a chain.
NEGLIGIBLE = 10.0
# Below this acceptance rate, gradients buy effective draws more cheaply than independent proposals do.
LEAST_ACCEPTANCE = 0.6
# The draws from which independent proposals' acceptance rate is first judged.
TRIAL_DRAWS = 48
# A Hamiltonian path: its length in standard deviations, the acceptance rate to tune for, and its most leaps.
PATH_LENGTH, WANTED_ACCEPTANCE, MOST_STEPS = 1.8, 0.75, 24
# Each path scales its step by a factor in this range, so that none keeps returning to its start.
STEP_JITTER = (0.7, 1.3)
# The paths of the warm-up: to find a step, to learn the metric, and to tune the step to that metric.
SETTLING_PATHS, METRIC_PATHS, TUNING_PATHS = 15, 30, 20
# Chains start this many times as widely spread as the normal approximation.
OVERDISPERSION = 1.3


class Mirrored:
    """Independence Metropolis-Hastings, with proposals from a t distribution in mirrored pairs.

    A chain moves between pairs by their total weight, in which the posterior's skewness cancels. Each move
    gives two draws: one of the pair by its weight, then a Metropolis step to its mirror image. No proposal
    depends on the chain, so all are evaluated at once, and without gradients.

    Attributes
    ----------
    points : ndarray, shape (chains, size)
        Where the chains are.
    rates : ndarray
        Each chain's acceptance rate in the latest run.
    """

    name = "independence Metropolis"

    def __init__(
        self, target: Target, normal: Approximation, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.target, self.normal, self.points, self.rng = target, normal, points, rng
        # Heavy tails waste more proposals the more dimensions there are.
        self.df = 6.0 + 2.0 * points.shape[1]
        self._held = normal.standard(points)
        self._held_weights = self._log_weights(self._held)
        self.run(TRIAL_DRAWS)

    def _log_weights(self, z: np.ndarray) -> np.ndarray:
        """Return the log ratios of target to proposal at z and at -z, along a new first axis."""
        size = z.shape[-1]
        value = self.target(self.normal.at(np.stack([z, -z])).reshape(-1, size), 0)[0]
        return value.reshape(2, *z.shape[:-1]) + 0.5 * (self.df + size) * np.log1p(
            (z * z).sum(axis=-1) / self.df
        )

    @property
    def persistence(self) -> float:
        """About how many draws give one effective draw of a variance."""
        return 2.6 * (2.0 / max(self.rates.mean(), LEAST_ACCEPTANCE) - 1.0)

    @quiet
    def run(self, count: int) -> np.ndarray:
        """Return the next draws, of shape (chains, count, size)."""
        (chains, size), moves, rng = self.points.shape, (count + 1) // 2, self.rng
        z = rng.standard_normal((moves, chains, size))
        z *= np.sqrt(self.df / rng.chisquare(self.df, (moves, chains, 1)))
        weights = np.concatenate([self._held_weights[:, None], self._log_weights(z)], axis=1)
        z, totals = np.concatenate([self._held[None], z]), np.logaddexp(*weights)
        offers, held = totals[1:] + rng.exponential(size=(moves, chains)), totals[0]
        accepted = np.empty((moves, chains), bool)
        for move in range(moves):
            accepted[move] = offers[move] > held
            held = np.where(accepted[move], totals[move + 1], held)
        latest = np.maximum.accumulate(accepted * np.arange(1, moves + 1)[:, None])
        z, weights = z[latest, np.arange(chains)], weights[:, latest, np.arange(chains)]
        lead = weights[0] - weights[1]
        first = np.where(rng.random(lead.shape) < special.expit(lead), 1.0, -1.0)
        second = np.where(rng.exponential(size=lead.shape) > first * lead, -first, first)
        both = np.stack([first, second], axis=1)[..., None] * z[:, None]
        draws = self.normal.at(both.reshape(-1, chains, size)[:count])
        self._held, self._held_weights, self.points = z[-1], weights[:, -1], draws[-1]
        self.rates = accepted.mean(axis=0)
        return draws.swapaxes(0, 1)


class Hamiltonian:
    """Hamiltonian Monte Carlo with a dense metric, which it refines while it warms up."""

    name = "Hamiltonian Monte Carlo"
    persistence = 2.5

    def __init__(
        self, target: Target, normal: Approximation, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.target, self.root, self.points, self.rng = target, normal.root, points.copy(), rng
        self._value, self._gradient = target(points, 1)
        self._steps = np.full(len(points), points.shape[1] ** -0.25)
        self._adapt(SETTLING_PATHS)
        self._refine_metric(*self._adapt(METRIC_PATHS))
        self._adapt(TUNING_PATHS)
        self._steps[:] = np.exp(np.log(self._steps).mean())

    def _adapt(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Tune each chain's own step, which frees one that starts in a tight spot. Return its history."""
        history = []
        for iteration in range(count):
            self._steps *= np.exp((self._move() - WANTED_ACCEPTANCE) / np.sqrt(1.0 + iteration))
            history.append([self.points.copy(), self._gradient.copy()])
        points, gradients = np.swapaxes(history, 0, 1)
        # A chain that is stuck outside the model says nothing of its curvature.
        return points, np.where(np.isfinite(gradients), gradients, 0.0)

    def _refine_metric(self, points: np.ndarray, gradients: np.ndarray) -> None:
        """Move to the geometric mean of the points' covariance and the inverse of the gradients'."""
        size = len(self.root)
        # About each chain's own mean, so that chains in different modes do not stretch the metric.
        z = np.linalg.solve(self.root, (points - points.mean(axis=0)).reshape(-1, size).T)
        slopes = ((gradients - gradients.mean(axis=0)).reshape(-1, size) @ self.root).T
        # Shrink towards the present metric, since the warm-up is short.
        prior = (5.0 + size) * np.eye(size)
        spread, stiffness = (a @ a.T + prior for a in (z, slopes))
        half, inverse_half = matrix_power(stiffness, 0.5), matrix_power(stiffness, -0.5)
        covariance = inverse_half @ matrix_power(half @ spread @ half, 0.5) @ inverse_half
        self.root = self.root @ matrix_power(covariance, 0.5)

    @quiet
    def _move(self) -> np.ndarray:
        """Advance every chain by one path, and return the probabilities with which they were accepted."""
        rng, typical = self.rng, np.median(self._steps)
        leaps = int(np.clip(PATH_LENGTH / typical + rng.random(), 1, MOST_STEPS))
        step = (self._steps * rng.uniform(*STEP_JITTER, size=len(self._steps)))[:, None]
        points, gradient, momentum = self.points, self._gradient, rng.standard_normal(self.points.shape)
        energy = 0.5 * (momentum**2).sum(axis=1) - self._value
        for _ in range(leaps):
            momentum = momentum + 0.5 * step * (gradient @ self.root)
            points = points + step * (momentum @ self.root.T)
            value, gradient = self.target(points, 1)
            momentum = momentum + 0.5 * step * (gradient @ self.root)
        gain = energy + value - 0.5 * (momentum**2).sum(axis=1)
        chance = np.nan_to_num(np.exp(np.minimum(gain, 0.0)))
        took = rng.random(len(chance)) < chance
        self.points[took], self._value[took], self._gradient[took] = points[took], value[took], gradient[took]
        return chance

    def run(self, count: int) -> np.ndarray:
        """Return the next draws, of shape (chains, count, size)."""
        draws = np.empty((len(self.points), count, len(self.root)))
        for i in range(count):
            self._move()
            draws[:, i] = self.points
        return draws


Sampler = Mirrored | Hamiltonian


def warmed_up(
    target: Target, guess: Approximation, starts: np.ndarray, chains: int, rng: np.random.Generator
) -> Sampler:
    """Return the cheaper sampler that suits a target, with its chains ready to draw.

    An optimiser runs from each row of `starts`, and the chains begin widely spread about every mode that
    matters, so that R-hat can see a second one. `guess` gives the rough scale.
    """
    ends, heights = climb(guess.whitened(target), guess.standard(starts))
    order = np.argsort(-heights)
    modes = guess.at(ends[order[heights[order] >= heights.max() - NEGLIGIBLE]])
    normal = fit_normal(target, Approximation(modes[0], guess.root), rng)
    modes = modes[np.linspace(0, len(modes) - 1, chains).round().astype(int)]
    points = modes + OVERDISPERSION * rng.standard_normal(modes.shape) @ normal.root.T
    points = np.where(np.isfinite(target(points, 0)[0])[:, None], points, modes)
    quick = Mirrored(target, normal, points, rng)
    if quick.rates.mean() >= LEAST_ACCEPTANCE and quick.rates.all():
        return quick
    return Hamiltonian(target, normal, quick.points, rng)
