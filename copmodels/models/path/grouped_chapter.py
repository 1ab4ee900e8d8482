"""The report of a path model of several groups."""

from functools import cached_property, partial
from itertools import chain

from copmodels.formula import Design
from copmodels.inference.findings import Findings
from copmodels.inference.replicates import Size
from copmodels.models.path import summary
from copmodels.models.path.chapter import PathChapter
from copmodels.models.path.claims import CAUTION
from copmodels.models.path.equality import equality_test, recoding_note, shared_paths
from copmodels.models.path.findings import PathFindings, path_size
from copmodels.models.path.groups import GroupedFit
from copmodels.reporting.chapter import Chapter, Sections, paragraphs, search_facts
from copmodels.reporting.claims import Topic
from copmodels.reporting.document.blocks import Block, Section
from copmodels.reporting.options import Options
from copmodels.reporting.wording import counted, listed, only_if, p_equals

# The sections that each group has for itself.
OF_EACH = ("coefficients", "tests", "dependence", "paths", "diagnostics", "validation")


class _Findings(Findings):
    """What is reported of all the groups together."""

    model: GroupedFit

    @property
    def size(self) -> Size:
        return path_size([fit.spec for fit in self.model.fits.values()])

    @property
    def designs(self) -> list[Design]:
        return PathFindings(self.model.first, self.effort).designs


class GroupedChapter(Chapter):
    """How the groups compare, and within each section a part for each of them."""

    kind = PathChapter.kind
    model: GroupedFit

    def __init__(self, fit: GroupedFit, by: str, options: Options) -> None:
        super().__init__(_Findings(fit, options.effort), options)
        self.by, effort = by, options.effort._replace(reps=self.findings.reps)
        self.chapters = {
            f"{self.labels(by)} = {level}": PathChapter(PathFindings(own, effort), options)
            for level, own in fit.fits.items()
        }
        self.first = next(iter(self.chapters.values()))
        self.responses = self.first.responses

    @cached_property
    def variables(self) -> dict[str, tuple[str, ...]]:
        return self.first.variables | {self.by: (self.by,)}

    def sections(self) -> Sections:
        return {
            **super().sections(),
            **{key: partial(self._of_each, key) for key in OF_EACH},
            "summary": self.summary,
            "specification": self.first.specification,
            "tests": self.tests,
            "fit": lambda: [summary.path_facts(self.model)],
        }

    def _of_each(self, key: str) -> list[Block]:
        return [Section(title, chapter.sections()[key]()) for title, chapter in self.chapters.items()]

    def tests(self) -> list[Block]:
        """Compare the groups' paths, and test any that the diagram leaves out."""
        omissions = self._of_each("tests") if self.first.structure.restrictions else []
        return [*summary.group_tables(self.model, self.labels), *omissions]

    def computation(self) -> dict[str, object]:
        return search_facts(self.model)

    def summary(self) -> list[Block]:
        """Say whether the groups differ, and what each shows."""
        opening = self.writer.opening(self.kind.lower(), self.responses)
        sizes = [f"{title} ({counted(own.spec.nobs, 'row')})" for title, own in self.chapters.items()]
        opening += f" It is fitted apart for {listed(sizes)}."
        if not self.model.converged:
            return paragraphs(opening, "The fit did not converge, so no conclusion is drawn.")
        each = [chapter.claims.topics(f"Where {title}, ") for title, chapter in self.chapters.items()]
        return self.told([self._differences(), *chain(*each), Topic.saying(opening, CAUTION)])

    def _differences(self) -> Topic:
        # Groups that hardly overlap have no common unit.
        names, apart = shared_paths(self.model), bool(self.model.linking.apart)
        left_out = recoding_note(list(map(self.labels, self.model.recoded)))
        if not names:
            return Topic.saying(left_out, about=[self.by])
        pvalue = equality_test(self.model, names, apart).pvalue
        claim = f"the {only_if(apart, 'standardised ')}paths differ with {self.labels(self.by)}"
        text = self.writer.evidence(claim, pvalue, f"Wald test of {counted(len(names), 'path')}")
        if pvalue <= self.alpha and len(names) > 1:
            own = {name: equality_test(self.model, [name], apart).pvalue for name in names}
            structure, spelled = self.first.structure, self.first.claims.names
            ends = {key.name: path for key, path in zip(structure.keys, structure.paths)}
            paths = [
                f"from {spelled[ends[name][0]]} to {spelled[ends[name][1]]} "
                f"({p_equals(own[name], self.options.digits)})"
                for name in sorted(own, key=own.__getitem__)
                if own[name] <= self.alpha
            ]
            text += only_if(paths, f" Taken one by one, they differ in the path {listed(paths, 4)}.")
        return Topic.saying(text, left_out, about=[self.by])
