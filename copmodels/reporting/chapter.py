"""One model's part of a report, and the sections that all models share."""

from collections.abc import Callable, Mapping

from copmodels.fitted.fit import Fit
from copmodels.inference.findings import Arguments, Findings, Refusal, attempt
from copmodels.reporting import background
from copmodels.reporting.document.blocks import Block, Notice, Paragraph, Section
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.options import SECTIONS, Options
from copmodels.reporting.prose import Writer

Sections = Mapping[str, Callable[[], list[Block]]]
"""By the keys of `SECTIONS`, what gives each section's blocks."""


def paragraphs(*texts: str) -> list[Block]:
    """Return a paragraph for each text that is not empty."""
    return [Paragraph(text) for text in texts if text]


def left_out(what: str, refusal: Refusal) -> Paragraph:
    """Return the paragraph that stands in for something that could not be computed."""
    return Paragraph(f"{what} left out. {refusal.reason}")


def or_reason(
    what: str, make: Callable[Arguments, Block], *args: Arguments.args, **options: Arguments.kwargs
) -> Block:
    """Return the block that `make` gives, or a paragraph that says why there is none."""
    found = attempt(make, *args, **options)
    return left_out(what, found) if isinstance(found, Refusal) else found


def search_facts(fit: Fit) -> dict[str, object]:
    """Return the facts of how a maximum was found."""
    return {
        "Optimiser": fit.settings.optimiser.method,
        "Converged": fit.converged,
        "Iterations": fit.iterations,
        "Largest final gradient": f"{fit.largest_gradient:.1e}",
    }


class Chapter:
    """The report of one model, which words and arranges its `findings`.

    Attributes
    ----------
    kind : str
        The kind of model, as a title.
    """

    kind = "Model"

    def __init__(self, findings: Findings, options: Options) -> None:
        self.findings, self.options, self.labels, self.alpha = (
            findings,
            options,
            options.labels,
            findings.alpha,
        )
        self.model, self.spec, self.writer = findings.model, findings.spec, Writer(findings.spec, options)
        self.responses = self.spec.responses
        self.canvas = Canvas(labels=options.labels, alpha=self.alpha)

    def sections(self) -> Sections:
        """Return the sections that the model has."""
        return {"data": self.data, "provenance": self.provenance}

    def blocks(self) -> list[Block]:
        """Return the chosen sections that apply. Warnings come first, whichever those are."""
        notices: list[Block] = [Notice(warning) for warning in self.model.warnings]
        sections, found = self.sections(), []
        for key in self.options.sections:
            if key in sections and (blocks := sections[key]()):
                found.append(Section(SECTIONS[key], notices + blocks))
                notices = []
        return [*found, *notices]

    def data(self) -> list[Block]:
        """Describe the rows."""
        return background.data_blocks(self.spec, self.responses, self.labels, self.writer.rows())

    def computation(self) -> dict[str, object]:
        """Return the facts of how the estimate was found."""
        raise NotImplementedError

    def provenance(self) -> list[Block]:
        """Say what is needed to compute the report again."""
        repeating = {
            "Bootstrap replicates": self.findings.reps,
            "Seed of the report": str(self.findings.seed),
        }
        return background.provenance({**self.computation(), **repeating})
