"""The rule by which a report chooses its number of bootstrap replicates."""

from typing import NamedTuple

from copmodels.copulas import Copula, Vine
from copmodels.fitted.keys import Kind
from copmodels.fitted.specification import Specification
from copmodels.margins import Margin

# By number of replicates, the greatest size of a model that draws so many.
LARGEST = {999: 5_000, 199: 20_000}
LARGEST_IF_SLOW = {199: 1_000}


class Size(NamedTuple):
    """A model's rows and its `width` in some `unit`, with any feature that makes it `slow` to refit."""

    rows: int
    width: int
    unit: str
    slow: str = ""

    @property
    def _limits(self) -> dict[int, int]:
        return LARGEST_IF_SLOW if self.slow else LARGEST

    @property
    def reps(self) -> int:
        """The replicates that a report draws by default."""
        return next((reps for reps, most in self._limits.items() if self.rows * self.width <= most), 0)

    @property
    def rule(self) -> str:
        """The rule in words, with this model's place in it."""
        steps = ", ".join(f"{reps} up to {most:,}" for reps, most in self._limits.items())
        kind = f" of a model with {self.slow}" if self.slow else ""
        return (
            f"The default number of bootstrap replicates{kind} follows rows times {self.unit}: {steps}, and "
            f"none beyond. Here that is {self.rows:,} × {self.width:,} = {self.rows * self.width:,}; reps= "
            "sets any other number."
        )


def slow_family(margins: list[Margin], copula: Copula) -> str:
    """Name the first of a model's families that is slow to refit, if any is."""
    features = {
        "a vine": isinstance(copula, Vine),
        "a spline margin": any(p.in_curve for margin in margins for p in margin.parameters),
        "a margin of three or more parameters": any(
            sum(p.takes_formula for p in margin.parameters) > 2 and not margin.ordered for margin in margins
        ),
        "a copula of two or more parameters": len({p.stem for p in copula.parameters}) > 1,
    }
    return next((name for name, is_there in features.items() if is_there), "")


def regression_size(spec: Specification) -> Size:
    """Return the size of a model of responses given covariates."""
    features = {"random effects": spec.random, "within=": spec.within is not None, "a smooth": spec.smooths}
    slow = next((name for name, is_there in features.items() if is_there), "")
    count = sum(key.kind is not Kind.RANDOM for key in spec.keys)
    return Size(round(spec.count), count, "coefficients", slow or slow_family(spec.margins, spec.copula))
