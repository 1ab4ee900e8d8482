"""The report of a path model, and the path effects in that of a regression."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import pandas as pd

from copmodels.fitted.keys import Role
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.findings import Refusal, attempt
from copmodels.models.path import adequacy, figures, notes, summary
from copmodels.models.path.claims import CAUTION, PathClaims
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.fit import PathFit
from copmodels.models.path.own_units import unstandardised_table
from copmodels.models.path.routes import effect_names
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.tables import Tables
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, Sections, left_out, or_reason, paragraphs, search_facts
from copmodels.reporting.claims import Topic
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Code, Equations, Figure, Notice, Paragraph
from copmodels.reporting.figures import estimates, margins
from copmodels.reporting.figures.canvas import MAX_PANELS
from copmodels.reporting.options import Options
from copmodels.reporting.wording import joined, level_name, listed, only_if, percent

MAX_THRESHOLDS = 60
MAX_DRAWN = 20
MAX_OUTCOMES = 4
VALIDATION_HEADERS = {
    "train_mse": "Training MSE",
    "train_mse_sd": "SD",
    "test_mse": "Test MSE",
    "test_mse_sd": "SD",
    "test_loglik": "Test log-likelihood",
}


class PathChapter(Chapter):
    """The sections of a path model."""

    kind = "Copula path analysis"

    findings: PathFindings
    model: PathFit
    spec: PathSpecification

    def __init__(self, findings: PathFindings, options: Options) -> None:
        super().__init__(findings, options)
        self.structure = findings.spec.structure
        self.responses = [self.structure.names[v] for v in self.structure.responses]
        self.outcome = self.structure.names[self.structure.outcome]

    def sections(self) -> Sections:
        return {
            **super().sections(),
            "summary": self.summary,
            "specification": self.specification,
            "coefficients": self.coefficients,
            "tests": self.tests,
            "dependence": self.dependence,
            "paths": self.paths,
            "fit": self.fit,
            "diagnostics": self.diagnostics,
            "validation": self.validation,
        }

    def computation(self) -> dict[str, object]:
        return search_facts(self.model)

    @cached_property
    def claims(self) -> PathClaims:
        """What may be said of the paths."""
        return PathClaims(self.findings, self.writer, self.focus)

    def _checks(self) -> str:
        sentences = []
        if test := self.findings.omissions:
            ratio = f"likelihood ratio {self.writer.number(test.statistic)}"
            indices = self.findings.indices[["cfi", "rmsea", "srmr"]].dropna()
            fit = listed(
                f"{str(name).upper()} {self.writer.number(value)}" for name, value in indices.items()
            )
            sentences.append(self.writer.evidence("the diagram lacks a path", test.pvalue, ratio))
            sentences.append(only_if(fit, f"Its indices of fit are {fit}."))
            sentences += summary.unjoined_notes(self.findings, self.labels)
        # Under normal margins the model is least squares.
        if not self.spec.is_normal and not isinstance(self.findings.validation, Refusal):
            copula, squares = map(self.writer.number, self.findings.validation["test_mse"])
            sentences.append(
                f"In five-fold cross-validation the mean squared error is {copula} of the variance of "
                f"{self.labels(self.outcome)}, against {squares} for least squares."
            )
        return joined(*sentences)

    def summary(self) -> list[Block]:
        """State the findings in plain words."""
        opening = self.writer.opening(self.kind.lower(), self.responses)
        if not self.model.converged:
            return paragraphs(
                opening,
                "The fit did not converge, so no conclusion is drawn, and all that follows is provisional.",
            )
        return self.told(
            [*self.claims.topics(), Topic.saying(opening, CAUTION), Topic.saying(self._checks())]
        )

    def specification(self) -> list[Block]:
        """State the equations and the families."""
        scores = [Equations.name(f"z({self.labels(name)})") for name in self.structure.names]
        lines = []
        for i, v in enumerate(self.structure.responses, start=1):
            terms = [f"P_{{{i},{k}}} {scores[u]}" for k, u in enumerate(self.structure.parents[v], start=1)]
            lines.append(f"{scores[v]} = {' + '.join(terms)} + ε_{{{i}}}")
        families = {name: margin.title for name, margin in zip(self.spec.responses, self.spec.margins)}
        phrases = [
            f"{family} for {listed(self.labels(n) for n in families if families[n] == family)}"
            for family in dict.fromkeys(families.values())
        ]
        phrases = [f"all {families[self.outcome]}"] if len(phrases) == 1 else phrases
        standing = only_if(
            self.structure.covariates or self.structure.products, ", or a standardised covariate or product"
        )
        text = (
            f"z is a variable's standardised score under the copula{standing}, P a path and ε a residual. "
            f"The margins are {'; '.join(phrases)}."
        )
        told = notes.method_notes(self.model.spec, self.labels)
        return [Code(self.model.spec.diagram.text), Equations(lines), *paragraphs(text, joined(*told))]

    def coefficients(self) -> list[Block]:
        """Give the paths, beside those of least squares."""
        table = summary.coefficient_table(self.model, self.alpha, self.labels)
        if self.structure.products:
            note = "The path of a product's factor is its slope where the other factor, as written, is zero."
            table = replace(table, notes=[*table.notes, note])
        blocks: list[Block] = [table]
        blocks += summary.family_tables(self.findings, self.labels)
        blocks += self._thresholds()
        if paths := [key for key in self.model.keys if key.role is Role.LOCATION]:
            blocks.append(
                estimates.coefficients(self.model, self.canvas, subject="Standardised paths", among=paths)
            )
        return blocks

    def _thresholds(self) -> list[Block]:
        """Return the thresholds of the ordinal items. Those of numbers with many ties say little."""
        spec = self.model.spec
        items = {self.structure.names[v] for v in spec.thresholded if spec.margins[spec.places[v]].ordered}
        found = {
            (self.labels(name), level_name(level)): value
            for (name, level), value in self.model.thresholds.items()
            if name in items
        }
        if not 0 < len(found) <= MAX_THRESHOLDS:
            return []
        note = "The standardised score at which each category begins."
        return [Table(pd.Series(found).to_frame("estimate"), "Thresholds", [note], name="thresholds")]

    def tests(self) -> list[Block]:
        """Test the paths that the diagram leaves out."""
        test = self.findings.omissions
        if test is None:
            return paragraphs(
                "A path or a correlation joins every pair of variables, so there is nothing to test."
            )
        note = f"The law is {test.method}. A small p-value says that a path or correlation is missing."
        frame = test.summary_frame().drop(columns="method")
        left = adequacy.residual_correlations(self.model)[self.responses].rename(
            index=self.labels, columns=self.labels
        )
        return [
            Table(frame, "Likelihood-ratio test", [note], {"df": "integer"}, name="lr_tests"),
            summary.indices_table(self.findings.indices),
            *paragraphs(*summary.unjoined_notes(self.findings, self.labels)),
            Table(left, "Correlations less those that the model implies", name="correlations_residual"),
        ]

    def dependence(self) -> list[Block]:
        """Give the correlations that the model implies."""
        names = list(map(self.labels, self.structure.names))
        frame = pd.DataFrame(self.model.correlation, names, names)
        return [Table(frame, "Implied correlations of the scores", name="correlations_implied")]

    def diagram(self) -> Block:
        """Return the path diagram."""
        if len(self.model.spec.diagram.factors) > MAX_DRAWN:
            return Paragraph(
                f"The diagram is left out beyond {MAX_DRAWN} variables; plot_diagram() draws it."
            )
        figure = figures.path_diagram(self.model, alpha=self.alpha, pyplot=False, rename=self.labels)
        caption = joined(
            "The path diagram. Arrows carry standardised paths, and two-headed arcs correlations. A line is "
            f"dashed where its {percent(self.alpha)} interval, by the delta method, holds zero.",
            only_if(self.structure.products, figures.MODERATION_NOTE),
        )
        return Figure(
            figure,
            caption,
            f"A diagram of the paths to {listed(map(self.labels, self.responses))}.",
            "diagram",
        )

    def _effect_table(self, frame: pd.DataFrame, replicates: Replicates | None) -> Table:
        names = effect_names(self.structure, self.structure.outcome)
        frame = notes.with_effect_headers(frame, names).drop(columns="statistic")
        how = "by bootstrap" if replicates else "with intervals"
        floor = f"No p-value can be below {2 / (1 + self.findings.reps):.3g}."
        note = joined(
            notes.interval_note(replicates),
            only_if(replicates, floor),
            only_if(not replicates and self.structure.covariates, "The covariates are taken as fixed."),
            "Effects fixed at zero are not listed.",
        )
        return Table(
            frame.rename(index=self.labels, level=0).rename_axis([None, None]),
            f"Standardised effects on {self.labels(self.outcome)}, {how}",
            [note],
            name="bootstrap" if replicates else "effect_intervals",
            headers=summaries.interval_headers(self.alpha),
        )

    def _moderation_figure(self) -> list[Block]:
        chosen = attempt(figures.Moderation.read, self.model.spec)
        if isinstance(chosen, Refusal):
            return []
        parts: dict[Hashable, Tables] = {None: self.findings.tables}
        return [
            or_reason(
                "The figure of the moderation is", figures.effect_along, parts, chosen, True, self.canvas
            )
        ]

    def paths(self) -> list[Block]:
        """Split each correlation with the outcome into its parts."""
        findings, outcome = self.findings, self.structure.outcome
        blocks = [self.diagram(), summary.effects_table(self.model, outcome, self.labels)]
        blocks += summary.route_tables(self.model, outcome, self.alpha, self.labels)
        blocks += [
            *summary.moderation_tables(findings.tables, self.alpha, self.labels),
            *self._moderation_figure(),
        ]
        blocks.append(self._effect_table(findings.effects, None))
        if isinstance(found := findings.bootstrap, Refusal):
            blocks.append(left_out("The bootstrap is", found))
        elif found is not None:
            blocks.append(self._effect_table(findings.effects_by(found.uncertainty), found))
            blocks += summary.moderation_tables(
                Tables(self.model, found.uncertainty), self.alpha, self.labels, found
            )
        if self.spec.is_normal or self.structure.covariates:
            replicates = None if isinstance(found, Refusal) else found
            tables = Tables(self.model, (replicates or self.model).uncertainty)
            blocks.append(unstandardised_table(tables, self.alpha, self.labels, replicates))
        return blocks

    def fit(self) -> list[Block]:
        """Give the estimator and the criteria."""
        return [summary.path_facts(self.model)]

    def _qq(self) -> Figure:
        return margins.residual_qq(
            self.findings.residuals().iloc[:, :MAX_PANELS],
            self.canvas,
            only_if(len(self.responses) > MAX_PANELS, "The first nine responses are drawn."),
        )

    def diagnostics(self) -> list[Block]:
        """Check each equation's residuals, under least squares and under the model."""
        table = summary.normality_table(self.findings.normality)
        return [self.labels.table(table), or_reason("QQ plots are", self._qq)]

    def validation(self) -> list[Block]:
        """Compare the model's predictions with those of least squares."""
        found = self.findings.validation
        if isinstance(found, Refusal):
            return [left_out("Cross-validation is", found)]
        frame, title = (
            found.rename(index=str.capitalize),
            f"Five-fold cross-validation of {self.labels(self.outcome)}",
        )
        return [
            Table(
                frame, title, [joined(*found.attrs["notes"])], name="validation", headers=VALIDATION_HEADERS
            )
        ]

    def as_guest(self) -> list[Block]:
        """Return the diagram and the effects, for the report of a regression of the same variables."""
        responses = self.structure.responses
        text = joined(
            "These come from a separate path model of the same variables and rows, with empirical margins "
            "and a Gaussian copula. They are standardised associations.",
            *notes.role_notes(self.model.spec, self.labels),
            only_if(
                len(responses) > MAX_OUTCOMES, f"Tables are given for the first {MAX_OUTCOMES} responses."
            ),
        )
        tables = [summary.effects_table(self.model, v, self.labels) for v in responses[:MAX_OUTCOMES]]
        notices = [Notice(f"In the path model: {warning}") for warning in self.model.warnings]
        return [*notices, Paragraph(text), self.diagram(), *tables]
