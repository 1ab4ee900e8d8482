"""What a user may choose about a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from numbers import Integral

from copmodels.arguments import (
    Names,
    Seed,
    as_list,
    checked_count,
    checked_flag,
    checked_level,
    generator,
    require_order,
)
from copmodels.calls import unknown_argument
from copmodels.errors import InputError, choose
from copmodels.files import PathLike
from copmodels.inference.findings import Effort
from copmodels.reporting.document.numbers import DIGITS, check_digits
from copmodels.reporting.labels import Labels

SECTIONS = {
    "summary": "Summary",
    "survival": "Survival",
    "extremes": "Return levels",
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


def _read_focus(focus: Names) -> tuple[str, ...]:
    require_order(focus, "focus")
    names = [] if focus is None else as_list(focus)
    if not all(isinstance(name, str) for name in names):
        raise InputError("focus is the name of a variable, or a list of names, as in focus='income'.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Options:
    """The checked arguments of `copmodels.report`."""

    title: str | None
    labels: Labels
    sections: tuple[str, ...]
    digits: int
    effort: Effort
    templates: PathLike | None
    stars: bool = False
    focus: tuple[str, ...] = ()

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
        rng: Seed = 0,
        templates: PathLike | None = None,
        stars: bool = False,
        focus: Names = None,
        **unknown: object,
    ) -> "Options":
        """Check a user's arguments."""
        if unknown:
            known = [name for name in signature(cls.read).parameters if name != "unknown"]
            raise unknown_argument(next(iter(unknown)), known)
        check_digits(digits)
        if alpha is not None and level is not None:
            raise InputError("Give alpha or level, not both: level is 1 - alpha.")
        if level is not None:
            alpha = round(1 - checked_level(level, "level"), 12)
        require_order(sections, "sections")
        wanted = list(SECTIONS) if sections is None else as_list(sections)
        if not wanted:
            raise InputError(f"sections is empty. Choose from {', '.join(SECTIONS)}.")
        drawn = int(generator(rng).integers(2**31))
        return cls(
            None if title is None else str(title),
            Labels(labels),
            tuple(dict.fromkeys(choose("section", name, SECTIONS) for name in wanted)),
            digits,
            Effort(
                checked_level(0.05 if alpha is None else alpha, "alpha"),
                None if reps is None else checked_count(reps, "reps", 0),
                int(rng) if isinstance(rng, Integral) else drawn,
            ),
            templates,
            checked_flag(stars, "stars"),
            _read_focus(focus),
        )
