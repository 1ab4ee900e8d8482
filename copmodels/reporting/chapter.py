"""One model's part of a report, and the sections that all models share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from copmodels.fitted.fit import Fit
from copmodels.inference.description import level_codes
from copmodels.inference.findings import Arguments, Findings, Refusal, attempt
from copmodels.reporting import background
from copmodels.reporting.claims import Claim, Topic, arranged
from copmodels.reporting.document.blocks import Block, Notice, Paragraph, Section
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.options import SECTIONS, Options
from copmodels.reporting.prose import Writer
from copmodels.reporting.wording import only_if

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

    @cached_property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """By each name that a focus may give, the names under which claims are about it."""
        outcomes = self.spec.sample.outcomes
        names = [*(r.stem for r in self.spec.formula.responses), *self.spec.responses]
        names += [name for outcome in outcomes for name in outcome.variables]
        names += [self.spec.grouping.name] if self.spec.grouping else []
        known: dict[str, tuple[str, ...]] = {
            name: (name,) for name in (*names, *(n for d in self.findings.designs for n in d.variables))
        }
        for design in self.findings.designs:
            codes = (code for term in design.side.terms for code in term)
            known = {code: tuple(design.factor(code).variables) for code in codes} | known
            known = {smooth.name: smooth.variables for smooth in design.smooths} | known
        return known

    @cached_property
    def focus(self) -> list[str]:
        """The variables that the summary leads with. Among several models, this one may lack some."""
        return list(dict.fromkeys(name for key in self.options.focus for name in self.variables.get(key, ())))

    def told(self, topics: Sequence[Topic]) -> list[Block]:
        """Return the paragraphs of a summary."""
        heard = {name for topic in topics for claim in topic.claims for name in claim.about}
        silent = [name for name in self.focus if name not in heard]
        claims = [Claim(f"The model has no estimate to state for {self.labels(n)}.", (n,)) for n in silent]
        return paragraphs(*arranged([*topics, Topic(claims)], self.focus))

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
        coded = level_codes(self.findings.designs, self.spec.frame)
        return background.data_blocks(self.spec, self.responses, coded, self.labels, self.writer.rows())

    def computation(self) -> dict[str, object]:
        """Return the facts of how the estimate was found."""
        raise NotImplementedError

    def provenance(self) -> list[Block]:
        """Say what is needed to compute the report again."""
        repeating = {
            "Bootstrap replicates": self.findings.reps,
            "Seed of the report": str(self.findings.seed),
        }
        rule = only_if(self.options.effort.reps is None, self.findings.size.rule)
        return [*background.provenance({**self.computation(), **repeating}), *paragraphs(rule)]
