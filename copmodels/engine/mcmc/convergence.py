"""Running chains until they agree, as judged by arviz-stats."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from copmodels.engine.mcmc.sampler import Hamiltonian, Mirrored, Sampler
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.repetition import progress_bar

if TYPE_CHECKING:
    from tqdm.auto import tqdm

# The default run's cap, on the draws of all chains together, and the least that it allows each chain.
MOST_DRAWS, LEAST_CAP = 48_000, 1000
# The effective draws that the first round aims at, in each chain. R-hat falls to 1.01 when each half of a
# chain holds about a hundred. One block of everything varies more, and had the dearer warm-up, so it
# starts with more to spare.
EFFECTIVE_ONE_BLOCK, EFFECTIVE_SEVERAL_BLOCKS = 220, 130
# With few chains, the first round still aims at this many in all.
LEAST_EFFECTIVE = 1000
# Independent proposals that need this many times the first round are stalling, and should give way.
STALLING = 3
# Draws in each chain between updates of the progress bar.
PIECE = 200
# A run stops once it seems to need this many times the cap, judged on more than this many pieces.
HOPELESS, PIECES_TO_JUDGE = 4, 8
# A round lengthens the run by the factor that seems needed, with this much to spare, within this range.
SPARE, GROWTH_RANGE = 1.3, (1.4, 3.0)
# A run that the user cut to fewer draws than this in all would fail under any sampler.
FAIR_TRIAL = 2000


class Standard(NamedTuple):
    """What every coefficient's R-hat must be under, and its bulk effective sample size over."""

    rhat: float
    ess: float

    def is_met(self, rhat: np.ndarray, ess: np.ndarray) -> bool:
        """Tell whether all coefficients pass."""
        return bool(np.all(rhat < self.rhat) and np.all(ess > self.ess))


@dataclass(frozen=True)
class Schedule:
    """How long to run: `draws` in each chain, or if that is None until the `standard` is met."""

    chains: int
    draws: int | None = None
    progress: bool | None = None

    @property
    def standard(self) -> Standard:
        """A run of the user's own length need only be usable."""
        return Standard(1.01, 1000) if self.draws is None else Standard(1.05, 400)


@quiet
def diagnose(name: Literal["rhat", "ess", "mcse"], draws: np.ndarray, **options: object) -> np.ndarray:
    """Return arviz-stats' "rhat", "ess" or "mcse" of draws of shape (chains, draws, coefficients)."""
    from arviz_stats.base import array_stats

    # It takes a column whose range is below rounding error, in absolute terms, for a constant.
    spread = draws.std(axis=(0, 1)) if name == "mcse" else 1.0
    return getattr(array_stats, name)(draws / spread, chain_axis=0, draw_axis=1, **options) * spread


class Run(NamedTuple):
    """Draws as the samplers gave them and as they are reported, with the diagnostics of the latter."""

    raw: np.ndarray
    draws: np.ndarray
    rhat: np.ndarray
    ess: np.ndarray
    method: str


def _run(
    samplers: list[Sampler], finish: Callable[[np.ndarray], np.ndarray], schedule: Schedule, bar: "tqdm"
) -> Run:
    """Draw in rounds, each as long as the last one's diagnostics say is needed."""
    standard, cap = schedule.standard, max(MOST_DRAWS // schedule.chains, LEAST_CAP)
    persistence = max(sampler.persistence for sampler in samplers)
    effective = EFFECTIVE_ONE_BLOCK if len(samplers) == 1 else EFFECTIVE_SEVERAL_BLOCKS
    wanted = schedule.draws or int(persistence * max(effective, LEAST_EFFECTIVE / schedule.chains))
    if any(isinstance(sampler, Mirrored) for sampler in samplers):
        cap = min(cap, STALLING * wanted)
    method = " and ".join(sorted({sampler.name for sampler in samplers}))
    pieces, done = [], 0
    while True:
        bar.total = bar.n + wanted - done
        for piece in slices(wanted - done, PIECE):
            count = piece.stop - piece.start
            pieces.append(np.concatenate([sampler.run(count) for sampler in samplers], axis=2))
            bar.update(count)
        raw, done = np.ascontiguousarray(np.concatenate(pieces, axis=1)), wanted
        draws = finish(raw)
        rhat, ess = diagnose("rhat", draws), diagnose("ess", draws)
        growth = np.nan_to_num(
            max((rhat.max() - 1) / (standard.rhat - 1), standard.ess / ess.min()), nan=np.inf
        )
        hopeless = done >= cap or (growth > HOPELESS * cap / done and len(pieces) > PIECES_TO_JUDGE)
        if schedule.draws or hopeless or standard.is_met(rhat, ess):
            return Run(raw, draws, rhat, ess, method)
        wanted = min(int(done * np.clip(SPARE * growth, *GROWTH_RANGE)), cap)


def run_chains(
    samplers: list[Sampler], finish: Callable[[np.ndarray], np.ndarray], schedule: Schedule
) -> Run:
    """Run the samplers of independent blocks side by side. `finish` maps their draws to those reported."""
    with progress_bar("Sampling", schedule.progress) as bar:
        run = _run(samplers, finish, schedule, bar)
        stalled = run.raw[..., 0].size >= FAIR_TRIAL and not schedule.standard.is_met(run.rhat, run.ess)
        if not stalled or not any(isinstance(s, Mirrored) for s in samplers):
            return run
        # Independent proposals stall where the posterior's tails outweigh theirs. Gradients do not.
        sturdy: list[Sampler] = [
            Hamiltonian(s.target, s.normal, s.points, s.rng) if isinstance(s, Mirrored) else s
            for s in samplers
        ]
        return _run(sturdy, finish, schedule, bar)
