"""The report of a path model of several groups."""

from functools import partial

from copmodels.inference.findings import Findings
from copmodels.models.path import summary
from copmodels.models.path.chapter import PathChapter
from copmodels.models.path.equality import equality_test
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.groups import GroupedFit, shared_paths
from copmodels.reporting.chapter import Chapter, Sections, paragraphs, search_facts
from copmodels.reporting.document.blocks import Block, Section
from copmodels.reporting.options import Options
from copmodels.reporting.wording import listed, p_equals

# The sections that each group has for itself.
OF_EACH = ("coefficients", "tests", "dependence", "paths", "diagnostics", "validation")


class _Findings(Findings):
    """What is reported of all the groups together. As for one, a bootstrap is run only if it is asked for."""

    def work(self) -> float:
        return float("inf")


class GroupedChapter(Chapter):
    """How the groups compare, and within each section a part for each of them."""

    kind = PathChapter.kind
    model: GroupedFit

    def __init__(self, fit: GroupedFit, by: str, options: Options) -> None:
        super().__init__(_Findings(fit, options.effort), options)
        self.chapters = {
            f"{self.labels(by)} = {level}": PathChapter(PathFindings(own, options.effort), options)
            for level, own in fit.fits.items()
        }
        self.first = next(iter(self.chapters.values()))
        self.responses = self.first.responses

    def sections(self) -> Sections:
        return {
            **super().sections(),
            **{key: partial(self._of_each, key) for key in OF_EACH},
            "summary": self.summary,
            "specification": self.first.specification,
            "tests": lambda: [*summary.group_tables(self.model, self.labels), *self._of_each("tests")],
            "fit": lambda: [summary.path_facts(self.model)],
        }

    def _of_each(self, key: str) -> list[Block]:
        return [Section(title, chapter.sections()[key]()) for title, chapter in self.chapters.items()]

    def computation(self) -> dict[str, object]:
        return search_facts(self.model)

    def summary(self) -> list[Block]:
        """Say whether the groups differ, and what each shows."""
        opening = self.writer.opening(self.kind.lower(), self.responses)
        opening += f" It is fitted apart for {listed(self.chapters)}."
        if not self.model.converged:
            return paragraphs(opening, "The fit did not converge, so no conclusion is drawn.")
        # Groups that hardly overlap have no common unit.
        pvalue = equality_test(self.model, shared_paths(self.model), bool(self.model.linking.apart)).pvalue
        paths = "standardised paths" if self.model.linking.apart else "paths"
        verdict = "rejects" if pvalue <= self.alpha else "does not reject"
        found = p_equals(pvalue, self.options.digits)
        test = f"A test {verdict} that the groups have the same {paths} ({found})."
        each = (f"Where {title}: {chapter.effects_findings()}" for title, chapter in self.chapters.items())
        return paragraphs(opening, test, *each)
