"""One model's part of a report, and the sections that all models share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from copmodels.fitted.fit import Fit
from copmodels.models.regression.findings import Refusal, attempt
from copmodels.reporting import background
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Notice, Paragraph, Section
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.options import SECTIONS, Options
from copmodels.reporting.prose import Writer

# How much more a replicate costs where derivatives by a shape parameter need special functions.
SLOW = 15


def paragraphs(*texts: str) -> list[Block]:
    """Return a paragraph for each text that is not empty."""
    return [Paragraph(text) for text in texts if text]


def left_out(what: str, refusal: Refusal) -> Paragraph:
    """Return the paragraph that stands in for something that could not be computed."""
    return Paragraph(f"{what} left out. {refusal.reason}")


def or_reason(what: str, make: Callable[..., Block], *args: Any, **options: Any) -> Block:
    """Return the block that `make` gives, or a paragraph that says why there is none."""
    found = attempt(make, *args, **options)
    return left_out(what, found) if isinstance(found, Refusal) else found


class Chapter:
    """The report of one model. A method named after a key of `SECTIONS` gives that section's blocks.

    Attributes
    ----------
    kind : str
        The kind of model, as a title.
    """

    kind = "Model"

    def __init__(self, results: Any, options: Options) -> None:
        self.results, self.options, self.labels, self.alpha = results, options, options.labels, options.alpha
        self.fitted: Fit = results._fit
        self.spec, self.writer = self.fitted.spec, Writer(self.fitted.spec, options)
        self.responses = self.spec.responses
        self.canvas = Canvas(labels=options.labels, alpha=options.alpha)

    def work(self) -> float:
        """Return the rough cost of one bootstrap replicate, in the units of `options.MOST_WORK`."""
        spec = self.spec
        shapes = {parameter.name.partition("(")[0] for parameter in spec.copula.parameters}
        shaped = len(shapes) > 1 or any(len(margin.parameters) > 2 for margin in spec.margins)
        coarse = any(span.exact is not True for span in self.fitted.fitter.spans)
        work = spec.count * max((len(spec.equations) + len(spec.names) / 3) / 5, 1) ** 1.5
        work *= (SLOW if shaped else 3 if coarse else 1) * (
            7 if self.fitted.settings.estimator == "fml" else 1
        )
        # These replicates are fitted one by one.
        return work + 2000 * spec.is_recursive + 200 * sum(margin.ranked for margin in spec.margins)

    @cached_property
    def reps(self) -> int:
        """The replicates of each bootstrap."""
        return self.options.replicates(self.work())

    def blocks(self) -> list[Block]:
        """Return the chosen sections that apply. Warnings come first, whichever those are."""
        notices: list[Block] = [Notice(warning) for warning in self.results.warnings]
        found = []
        for key in self.options.sections:
            blocks: list[Block] = getattr(self, key, list)()
            if blocks:
                found.append(Section(SECTIONS[key], notices + blocks))
                notices = []
        return [*found, *notices]

    def relabelled(self, blocks: Sequence[Block]) -> list[Table]:
        """Return the tables among `blocks`, with the user's labels on their rows."""
        return [self.labels.table(block) for block in blocks if isinstance(block, Table)]

    def data(self) -> list[Block]:
        """Describe the rows."""
        return background.data_blocks(self.spec, self.responses, self.labels, self.writer.rows())

    def computation(self) -> dict[str, Any]:
        """Return the facts of how the estimate was found."""
        ended = self.results.mle_retvals
        return {
            "Optimiser": self.results.mle_settings["optimizer"],
            "Converged": self.results.converged,
            "Iterations": ended["iterations"],
            "Largest final gradient": f"{ended['gradient']:.1e}",
            "Bootstrap replicates": self.reps,
        }

    def provenance(self) -> list[Block]:
        """Say what is needed to compute the report again."""
        return background.provenance(self.computation() | {"Seed of the report": str(self.options.seed)})
