"""The report of a copula regression."""

from dataclasses import replace

import numpy as np
import pandas as pd

from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Kind
from copmodels.fitted.profiles import profiled_coefficients
from copmodels.inference.findings import Refusal, attempt
from copmodels.inference.hypotheses import TestResult
from copmodels.models.path.chapter import PathChapter
from copmodels.models.regression.causal_section import CausalSection
from copmodels.models.regression.dependence_claims import DependenceClaims
from copmodels.models.regression.findings import NestedTest, RegressionFindings
from copmodels.models.regression.prose import EvidenceWriter
from copmodels.models.regression.random_tables import variance_table
from copmodels.models.regression.summary import (
    coefficient_table,
    method_facts,
    method_notes,
    model_title,
    smooth_table,
)
from copmodels.reporting import background, summaries
from copmodels.reporting.chapter import Sections, paragraphs, search_facts
from copmodels.reporting.claims import Topic
from copmodels.reporting.conditional_chapter import ConditionalChapter
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Paragraph
from copmodels.reporting.extremes import ExtremesSection
from copmodels.reporting.figures import effects, estimates
from copmodels.reporting.figures.margins import with_covariates
from copmodels.reporting.options import Options
from copmodels.reporting.prose import row_label
from copmodels.reporting.survival import SurvivalSection
from copmodels.reporting.wording import counted, joined, listed, only_if

SHOWN_ROWS = 5


class RegressionChapter(ConditionalChapter):
    """The sections of a copula regression that converged."""

    findings: RegressionFindings
    model: Fit
    writer: EvidenceWriter

    def __init__(self, fit: Fit, options: Options) -> None:
        super().__init__(RegressionFindings(fit, options.effort), options)
        self.kind, self.writer = model_title(fit), EvidenceWriter(fit.spec, options)
        self.noun, self.causal = self.kind.lower(), CausalSection(self, self.findings)
        self.survival, self.extremes = SurvivalSection(self), ExtremesSection(self)

    def sections(self) -> Sections:
        return {
            **super().sections(),
            "summary": self.summary,
            "survival": self.survival.blocks,
            "extremes": self.extremes.blocks,
            "specification": self.specification,
            "coefficients": self.coefficients,
            "tests": self.tests,
            "paths": self.paths,
            "fit": self.fit,
            "influence": self.influence,
        }

    def computation(self) -> dict[str, object]:
        return search_facts(self.model)

    def summary(self) -> list[Block]:
        """State the findings in plain words, with those that the model was built for first."""
        spec, survival, causal = self.spec, self.survival, self.causal
        times = [spec.locations[j] for j in survival.described]
        dependence = DependenceClaims(self, self.findings, self.writer)
        extremes = [name for j in self.extremes.responses for name in self.writer.names_of(j)]
        built_for = [
            causal.mediation(),
            causal.treatments(),
            self.claims.asked(causal.endogenous),
            dependence.confounding(),
            self._total(),
            self.claims.coefficients(times)._replace(null="a ratio of one").with_numbers(),
            Topic.saying(survival.landmark()),
            Topic.saying(self.extremes.sentences(), about=extremes),
            dependence.varying(),
            dependence.within_groups(),
        ]
        covariance = self.model.covariance
        errors = only_if(not covariance.assumes_independent_rows, summaries.rows_assumed(covariance))
        return self.told(
            [
                *built_for,
                *self.covariate_topics(survival.described, [*causal.told, *causal.endogenous]),
                dependence.constant(),
                self.basis(errors, *summaries.vine_notes(spec)),
                Topic.saying(self.checks_found()),
            ]
        )

    def _total(self) -> Topic:
        """State the pure premium of a model of frequency and severity."""
        if not isinstance(total := self.findings.mean_total, pd.Series):
            return Topic([])
        product = " times ".join(map(self.labels, self.spec.responses))
        return Topic.saying(
            f"Averaged over the rows, the expected total, {product}, is {self.writer.estimate(total)}.",
            "If the amount is a mean per claim, that is the pure premium.",
            about=[name for j in range(2) for name in self.writer.names_of(j)],
        )

    def specification(self) -> list[Block]:
        """State the model, and how it was estimated."""
        return [
            Code(self.spec.formula.text),
            *background.model_equations(self.spec, self.labels),
            Facts(method_facts(self.model)),
            *paragraphs(joined(*method_notes(self.model))),
        ]

    def coefficient_table(self) -> Table:
        """Return the coefficients with their tests."""
        table = coefficient_table(self.model, self.alpha, self.coefficient_rows())
        return replace(
            table, notes=[f"On the link scale. Covariance: {self.model.covariance.title}.", *table.notes]
        )

    def coefficients(self) -> list[Block]:
        """Give the estimates, as tables and figures."""
        blocks: list[Block] = [self.coefficient_table()]
        if self.spec.random:
            blocks += [
                variance_table(self.model, self.alpha),
                effects.random_effects(self.model, self.canvas),
            ]
        if self.spec.smooths:
            blocks += [
                self.labels.table(smooth_table(self.findings.smooths)),
                estimates.smooths(self.model, self.canvas),
            ]
        return [
            *blocks,
            *self.ratio_blocks(),
            *self.causal.blocks(),
            *self.effects_blocks(),
            *self.coefficient_figures(),
        ]

    def _ratio_blocks(self) -> list[Block]:
        findings, rows, notes = self.findings, {}, []
        tests = {f"No covariates for {self.labels(name)}": test for name, test in findings.margins.items()}
        subjects = dict(zip(tests, map(self.labels, findings.margins)))
        copula = {"Independence": findings.independence, "Constant dependence": findings.constancy}
        laws: dict[str, list[str]] = {}
        remarks: dict[str, list[str]] = {}
        for name, test in (tests | copula).items():
            subject = subjects.get(name, name.lower())
            if isinstance(test, Refusal):
                remarks.setdefault(f"no test. {test.reason}", []).append(subject)
            elif test is not None:
                found, resampled = test.asymptotic, test.bootstrap
                df = int(found.df) if found.df % 1 == 0 else found.df
                pvalue = resampled.pvalue if isinstance(resampled, TestResult) else ""
                rows[name] = found.statistic, df, found.pvalue, pvalue
                laws.setdefault(f"{found.method}.", []).append(subject)
                if resampled is not None:
                    remark = (
                        f"no bootstrap. {resampled.reason}"
                        if isinstance(resampled, Refusal)
                        else f"{resampled.method}."
                    )
                    remarks.setdefault(remark, []).append(subject)
        notes += [f"The law for {listed(names, 3)}: {law}" for law, names in laws.items()]
        notes += [f"For {listed(names, 3)}: {remark}" for remark, names in remarks.items()]
        if not rows:
            return paragraphs(joined(*notes))
        columns = ["statistic", "df", "pvalue", "bootstrap"]
        frame = pd.DataFrame(
            list(rows.values()), pd.Index(list(rows), name="Null hypothesis"), columns, object
        )
        frame = frame.loc[:, (frame != "").any()].infer_objects()
        headers = {"pvalue": "p-value", "bootstrap": "Bootstrap p"}
        formats = {"bootstrap": "pvalue"}
        return [
            Table(
                frame, "Likelihood-ratio tests", [joined(*notes)], formats, name="lr_tests", headers=headers
            )
        ]

    def tests(self) -> list[Block]:
        """Test the terms and the dependence."""
        terms, blocks = self.findings.terms, []
        if len(terms):
            owned = {e.name_of(term) for e in self.spec.equations for term in e.design.terms}
            spanning = only_if(set(terms.index) - owned, '; "all" spans the equations')
            notes = [f"Each tests that all of a term's coefficients are zero{spanning}."]
            if profiled_coefficients(self.model).any():
                notes.append(
                    "Where a coefficient's p-value is the likelihood ratio's, so is its term's here."
                )
            table = Table(terms, "Wald tests", notes, name="wald_tests", headers={"statistic": "Chi-square"})
            blocks.append(self.labels.table(table))
        return [*blocks, *self._ratio_blocks()]

    def paths(self) -> list[Block]:
        """Give the path effects of the same variables, where there is a path model."""
        if not with_covariates(self.spec) or self.spec.data.has_gaps or self.spec.panel is not None:
            return []
        is_plain = all(y.margin.is_continuous and y.outcome.lower is None for y in self.spec.coded)
        if not is_plain or self.extremes.responses or not self.model.equations.is_written_out:
            return []
        found = attempt(lambda: PathChapter(self.findings.paths(), self.options).as_guest())
        if not isinstance(found, Refusal):
            return found
        # The remedy that ends the message is for someone who asked for a path model.
        return paragraphs(f"Path effects are left out. {found.cause}")

    def _criteria(self) -> Table:
        others = {"Constant dependence": self.findings.constancy, "Independence": self.findings.independence}
        fits = {"This model": self.model}
        for name, test in others.items():
            # A pairwise likelihood is on another scale than that of independence.
            if isinstance(test, NestedTest) and test.null.spec.is_pairwise == self.spec.is_pairwise:
                fits[name] = test.null
        columns = {name: pd.Series(summaries.criteria_facts(fit), dtype=object) for name, fit in fits.items()}
        notes = ["All on the same rows. A lower criterion is better."] if len(fits) > 1 else []
        if not all(margin.is_likelihood for margin in self.spec.margins):
            notes.append("An empirical margin adds nothing to the likelihood or the count of parameters.")
        return Table(pd.DataFrame(columns), "Likelihood and information criteria", notes, name="fit")

    def fit(self) -> list[Block]:
        """Give the criteria, beside those of simpler dependence, and the tests of fit."""
        return [self._criteria(), *self.goodness_blocks()]

    def influence(self) -> list[Block]:
        """Name the rows that move the estimates most."""
        if not self.model.equations.is_written_out:
            return []
        every, findings = self.findings.influence, self.findings
        pulls = every[estimates.notable(self.spec)]
        sizes = np.nan_to_num(pulls.abs().to_numpy()).round(8)
        rows = np.argsort(-sizes.max(axis=1), kind="stable")[:SHOWN_ROWS]
        columns, unit = sizes[rows].argmax(axis=1), "row" if len(pulls) == self.spec.nobs else "group"
        frame = pd.DataFrame(
            {
                unit.capitalize(): [row_label(label) for label in pulls.index[rows]],
                "Coefficient moved most": [self.labels(name) for name in pulls.columns[columns]],
                "Pull": pulls.to_numpy()[rows, columns],
            }
        )
        refitted = findings.refits
        note = joined(
            f"The pull is the estimate less that without the {unit}, in standard errors.",
            only_if(
                0 < refitted < len(pulls),
                f"The model was refitted without each of {counted(refitted, unit)}; the pulls of the others "
                "are first-order approximations.",
            ),
            only_if(refitted == 0, "All are first-order approximations."),
        )
        plain = every.loc[:, [key.kind is not Kind.SMOOTH for key in self.spec.keys]]
        large = int((plain.abs().max(axis=1) > 1).sum())
        text = (
            f"{counted(large, unit)} {'moves' if large == 1 else 'move'} a coefficient by more than its "
            "standard error."
            if large
            else f"No single {unit} moves a coefficient by more than its standard error."
        )
        if findings.pivot and isinstance(findings.constancy, NestedTest):
            text += (
                " The test of constant dependence has a likelihood ratio of "
                f"{self.writer.number(findings.constancy.asymptotic.statistic)}; "
                + self.writer.without(findings.pivot)
            )
        return [
            Paragraph(text),
            Table(frame, f"The most influential {unit}s", [note], name="influence"),
            estimates.influence(self.spec, every, self.canvas),
        ]


class UnconvergedChapter(RegressionChapter):
    """A copula regression that did not converge: where it stopped, and nothing that assumes a maximum."""

    def __init__(self, fit: Fit, options: Options) -> None:
        kept = ("summary", "specification", "data", "coefficients", "diagnostics", "provenance")
        sections = tuple(key for key in options.sections if key in kept) or ("summary",)
        super().__init__(fit, replace(options, sections=sections, effort=options.effort._replace(reps=0)))

    def summary(self) -> list[Block]:
        return paragraphs(
            self.writer.opening(self.noun),
            "Because the fit did not converge, no conclusion is drawn. Tests, measures of dependence, "
            "path effects, criteria and influence are left out. The coefficients and diagnostics show only "
            "where the search stopped.",
        )

    def coefficients(self) -> list[Block]:
        table = self.coefficient_table()
        notes = ["On the link scale, where the search stopped. The summary gives any errors that still hold."]
        return [replace(table, frame=table.frame[["estimate"]], notes=notes)]
