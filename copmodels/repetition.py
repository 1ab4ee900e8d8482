"""Running many replicates, in batches whose draws do not depend on who runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from copmodels.errors import InputError

# Values of each response in one batch, which bounds memory whatever the number of replicates.
BATCH_VALUES = 120_000


def checked_count(count: Any, what: str, least: int = 1) -> int:
    """Return a whole number that a user gave."""
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {count!r}.")
    return int(count)


def generator(rng: Any) -> np.random.Generator:
    """Return the Generator that a user's seed or Generator stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a whole number of 0 or more, or a Generator, not {rng!r}.") from error


def progress_bar(title: str, progress: bool | None, total: int | None = None) -> Any:
    """Return a tqdm bar. Unless `progress` says otherwise, it appears once a run has taken two seconds."""
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=title, disable=progress is False, delay=0 if progress else 2, leave=False)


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
        Whether to show a progress bar. By default one appears once a run has taken two seconds.
    """

    reps: int
    rng: Any = None
    n_jobs: int | None = None
    progress: bool | None = None

    def run(
        self, task: Callable[[np.random.Generator, int], np.ndarray], nobs: int, title: str
    ) -> np.ndarray:
        """Stack the results of ``task(rng, count)``, each with a row per replicate, over all batches."""
        # A single fit should not pay for this import.
        from joblib import Parallel, delayed

        reps, size = checked_count(self.reps, "reps"), int(np.clip(BATCH_VALUES // nobs, 1, 1000))
        counts = [min(size, reps - start) for start in range(0, reps, size)]
        seeds = np.random.SeedSequence(generator(self.rng).integers(2**63, size=2)).spawn(len(counts))
        calls = (delayed(task)(np.random.default_rng(seed), count) for seed, count in zip(seeds, counts))
        results = []
        with progress_bar(title, self.progress, reps) as bar:
            for result in Parallel(self.n_jobs, return_as="generator")(calls):
                results.append(result)
                bar.update(len(result))
        return np.concatenate(results)
