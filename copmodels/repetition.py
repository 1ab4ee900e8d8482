"""Running many replicates, in batches whose draws do not depend on who runs them."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from copmodels.arguments import Seed, checked_count, generator
from copmodels.calls import checked_methods
from copmodels.errors import InputError
from copmodels.sizes import require_within

if TYPE_CHECKING:
    from tqdm import tqdm

Outcome = TypeVar("Outcome")

# Values of each response in one batch, which bounds memory whatever the number of replicates.
BATCH_VALUES = 120_000


def progress_bar(title: str, progress: bool | None, total: int | None = None) -> "tqdm":
    """Return a tqdm bar, which shows only if `progress` asks for it."""
    # The bar of tqdm.auto needs ipywidgets in a notebook, and warns without them.
    from tqdm import tqdm

    # A program without a console has no stderr.
    return tqdm(total=total, desc=title, disable=not progress or sys.stderr is None, leave=False)


@contextmanager
def _with_streams() -> Iterator[None]:
    """Lend streams to a program without a console, since joblib flushes both before it starts a worker."""
    with ExitStack() as lent:
        if sys.stdout is None:
            lent.enter_context(redirect_stdout(io.StringIO()))
        if sys.stderr is None:
            lent.enter_context(redirect_stderr(io.StringIO()))
        yield


def check_workers(n_jobs: object) -> None:
    """Refuse a number of workers that joblib could not start."""
    if n_jobs is None:
        return
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number of workers, or -1 for all, not {n_jobs!r}.")
    require_within("n_jobs", abs(int(n_jobs)))


def in_parallel(
    task: Callable[..., Outcome],
    calls: Sequence[Sequence[object]],
    n_jobs: int | None,
    title: str,
    progress: bool | None,
) -> list[Outcome]:
    """Return ``task(*arguments)`` for each of the `calls`, in order, from any of joblib's back ends."""
    # A single fit should not pay for this import.
    from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

    check_workers(n_jobs)
    # The multiprocessing back end can neither pickle a closure nor yield results as they come, so a bar
    # advances between rounds of one call for each worker.
    portable = delayed(wrap_non_picklable_objects(task))
    size = effective_n_jobs(n_jobs) if progress else len(calls)
    outcomes: list[Outcome] = []
    with progress_bar(title, progress, len(calls)) as bar, _with_streams(), Parallel(n_jobs) as parallel:
        for start in range(0, len(calls), size):
            outcomes += parallel(portable(*arguments) for arguments in calls[start : start + size])
            bar.update(len(outcomes) - start)
    return outcomes


@checked_methods
@dataclass(frozen=True)
class Repetition:
    """How many replicates to run, and how.

    Attributes
    ----------
    reps : int
    rng : int or Generator, optional
    n_jobs : int, optional
        Workers, as in joblib. By default one, or all those of the active joblib backend.
    progress : bool, optional
        Whether to show a progress bar.
    """

    reps: int
    rng: Seed = None
    n_jobs: int | None = None
    progress: bool | None = None

    def within_limits(self, nobs: int) -> Self:
        """Refuse too many replicates of `nobs` rows, or too many workers, before any other work is done."""
        check_workers(self.n_jobs)
        if self.reps:
            require_within("reps times rows", checked_count(self.reps, "reps"), nobs, remedy="Lower reps.")
        return self

    def run(
        self, task: Callable[[np.random.Generator, int], np.ndarray], nobs: int, title: str
    ) -> np.ndarray:
        """Stack the results of ``task(rng, count)``, each with a row per replicate, over all batches."""
        self.within_limits(nobs)
        reps, size = checked_count(self.reps, "reps"), int(np.clip(BATCH_VALUES // nobs, 1, 1000))
        counts = [min(size, reps - start) for start in range(0, reps, size)]
        seeds = np.random.SeedSequence(generator(self.rng).integers(2**63, size=2)).spawn(len(counts))
        calls = [(np.random.default_rng(seed), count) for seed, count in zip(seeds, counts)]
        return np.concatenate(in_parallel(task, calls, self.n_jobs, title, self.progress))
