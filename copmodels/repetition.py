"""Running many replicates, in batches whose draws do not depend on who runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from copmodels.arguments import Seed, checked_count, generator

if TYPE_CHECKING:
    from tqdm import tqdm

# Values of each response in one batch, which bounds memory whatever the number of replicates.
BATCH_VALUES = 120_000


def progress_bar(title: str, progress: bool | None, total: int | None = None) -> "tqdm":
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
    rng: Seed = None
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
