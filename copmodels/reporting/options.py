"""What a user may choose about a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from copmodels.arguments import checked_count, checked_level, generator
from copmodels.errors import InputError, choose
from copmodels.files import PathLike
from copmodels.reporting.document.numbers import DIGITS, check_digits
from copmodels.reporting.labels import Labels

SECTIONS = {
    "summary": "Summary",
    "specification": "Specification",
    "data": "Data",
    "coefficients": "Coefficients",
    "tests": "Tests",
    "dependence": "Dependence",
    "paths": "Path effects",
    "fit": "Fit",
    "diagnostics": "Diagnostics",
    "influence": "Influential rows",
    "mcmc": "MCMC checks",
    "validation": "Cross-validation",
    "provenance": "Provenance",
}
# The most work for which each number of replicates is the default. A row of a small two-stage fit is 1.
MOST_WORK = {999: 200, 499: 400, 199: 2500}


@dataclass(frozen=True)
class Options:
    """The checked arguments of `copmodels.report`. `reps` is None where the size of a model decides it."""

    title: str | None
    labels: Labels
    sections: tuple[str, ...]
    digits: int
    alpha: float
    reps: int | None
    seed: int
    templates: PathLike | None

    @classmethod
    def read(
        cls,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        sections: Sequence[str] | str | None = None,
        digits: int = DIGITS,
        alpha: float | None = None,
        level: float | None = None,
        reps: int | None = None,
        rng: Any = 0,
        templates: PathLike | None = None,
        **unknown: Any,
    ) -> "Options":
        """Check a user's arguments."""
        for name in unknown:
            known = ("title", "labels", "sections", "digits", "alpha", "level", "reps", "rng", "templates")
            raise InputError(f"Write the option as {choose('option', name, known)!r}.")
        check_digits(digits)
        if alpha is not None and level is not None:
            raise InputError("Give alpha or level, not both: level is 1 - alpha.")
        if level is not None:
            alpha = round(1 - checked_level(level, "level"), 12)
        wanted = SECTIONS if sections is None else sections
        wanted = wanted if isinstance(wanted, list | tuple | dict) else [wanted]  # type: ignore[list-item]
        if not wanted:
            raise InputError(f"sections is empty. Choose from {', '.join(SECTIONS)}.")
        drawn = int(generator(rng).integers(2**31))
        return cls(
            None if title is None else str(title),
            Labels(labels),
            tuple(dict.fromkeys(choose("section", name, SECTIONS) for name in wanted)),
            digits,
            checked_level(0.05 if alpha is None else alpha, "alpha"),
            None if reps is None else checked_count(reps, "reps", 0),
            int(rng) if isinstance(rng, Integral) else drawn,
            templates,
        )

    def replicates(self, work: float) -> int:
        """Return the user's number of replicates, or else the most that stays quick, which may be 0."""
        if self.reps is not None:
            return self.reps
        return next((reps for reps, most in MOST_WORK.items() if work <= most), 0)
