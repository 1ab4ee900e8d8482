"""The report of a copula regression."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from copmodels.inference.hypotheses import TestResult, smooth_tests, term_tests
from copmodels.models.path.chapter import borrowed_paths
from copmodels.models.regression.findings import Evidence, NestedTest, Refusal, attempt
from copmodels.predict.profiles import variables_of
from copmodels.reporting import background, summaries
from copmodels.reporting.chapter import left_out, paragraphs
from copmodels.reporting.conditional_chapter import ConditionalChapter
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Paragraph
from copmodels.reporting.figures import estimates as estimate_figures
from copmodels.reporting.figures.canvas import first_few
from copmodels.reporting.options import Options
from copmodels.reporting.prose import row_name
from copmodels.reporting.wording import counted, joined, listed

SHOWN_ROWS = 5
REFIT_WORK = 100_000


class RegressionChapter(ConditionalChapter):
    """The sections of a copula regression that converged."""

    def __init__(self, results: Any, options: Options) -> None:
        super().__init__(results, options)
        refits = min(int(REFIT_WORK // max(self.work(), self.spec.data.nobs)), self.spec.data.nobs)
        self.evidence = Evidence(results, self.reps, refits, options.seed)
        self.kind = "Copula regression" if len(self.spec.responses) > 1 else "Regression"

    @cached_property
    def draws(self) -> np.ndarray | None:
        found = self.evidence.bootstrap
        return None if found is None or isinstance(found, Refusal) else found.draws.to_numpy()

    def _dependence_findings(self) -> str:
        evidence, writer = self.evidence, self.writer
        at_edge = isinstance(evidence.independence, NestedTest) and evidence.independence.best.statistic == 0
        if at_edge and self.spec.copula.independence_on_boundary:
            return (
                "The fit ends at independence, the edge of what this copula can express. It says nothing "
                "about dependence of the other sign."
            )
        sentences = [self.tau_sentence()]
        if isinstance(evidence.independence, NestedTest):
            sentences.append(writer.independence(evidence.independence))
        if isinstance(evidence.constancy, NestedTest):
            sentences.append(
                writer.constancy(evidence.constancy, variables_of(self.spec, None), evidence.pivot)
            )
        return joined(*sentences)

    def summary(self) -> list[Block]:
        """State the findings in plain words."""
        smooths = self.writer.smooths(smooth_tests(self.fitted))
        return paragraphs(
            self.writer.opening(self.kind.lower()),
            joined(self.associations(), smooths),
            self._dependence_findings(),
            self.checks_found(),
        )

    def specification(self) -> list[Block]:
        """State the model, and how it was estimated."""
        fit = self.fitted
        facts = {"Estimator": summaries.estimator_text(fit), "Covariance": summaries.covariance_text(fit)}
        return [
            Code(self.spec.formula.text),
            *background.model_equations(self.spec, self.labels),
            Facts(facts),
            *paragraphs(joined(*summaries.method_notes(fit))),
        ]

    def coefficient_table(self) -> Table:
        """Return the coefficients with their Wald tests."""
        note = (
            f"On the link scale, with Wald intervals. Covariance: {summaries.covariance_text(self.fitted)}."
        )
        frame = self.results.summary_frame(self.alpha)
        missing = ["A dash marks a value that this fit does not determine."] * bool(
            frame.isna().any(axis=None)
        )
        return self.readable(summaries.coefficient_table(self.spec, frame, self.alpha, [note, *missing]))

    def _bootstrap_blocks(self) -> list[Block]:
        found = self.evidence.bootstrap
        if found is None or isinstance(found, Refusal):
            return [left_out("The bootstrap is", found)] if found else []
        own = found.summary(self.alpha)
        frame = self.results.summary_frame(self.alpha)[["equation", "term"]].join(own.frame)
        table = summaries.coefficient_table(self.spec, frame, self.alpha)
        notes = [
            *own.notes,
            *["With so many failures, intervals may be too narrow."] * (found.n_failed > 0.05 * found.reps),
        ]
        ratios = (own.frame["se"] / self.results.bse).drop(list(summaries.smooth_coefficients(self.spec)))
        if apart := [self.labels(name) for name in ratios.index[(ratios > 2) | (ratios < 0.5)]]:
            notes.append(
                f"The bootstrap and Wald errors of {listed(apart, 4)} differ more than twofold, so the "
                "estimates are far from normal and neither interval is exact. Prefer a likelihood ratio."
            )
        # The copula's coefficients come last, and are the furthest from normal.
        names, cut = first_few(estimate_figures.notable(self.spec, self.spec.names)[::-1], "coefficients", 6)
        return [
            self.readable(replace(table, title=own.title, notes=notes, name="bootstrap")),
            estimate_figures.bootstrap_draws(found, self.canvas, names[::-1], cut),
        ]

    def coefficients(self) -> list[Block]:
        """Give the estimates, as tables and figures."""
        blocks: list[Block] = [self.coefficient_table()]
        for table in self.relabelled(summaries.smooth_table(self.fitted)):
            blocks += [table, estimate_figures.smooths(self.fitted, self.canvas)]
        return [*blocks, *self.effects_blocks(), *self.coefficient_figures(), *self._bootstrap_blocks()]

    def _ratio_blocks(self) -> list[Block]:
        evidence, rows, notes = self.evidence, {}, []
        tests = {f"No covariates for {self.labels(name)}": test for name, test in evidence.margins.items()}
        subjects = dict(zip(tests, map(self.labels, evidence.margins)))
        copula = {"Independence": evidence.independence, "Constant dependence": evidence.constancy}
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
        notes += [f"Large-sample law for {listed(names, 3)}: {law}" for law, names in laws.items()]
        notes += [f"For {listed(names, 3)}: {remark}" for remark, names in remarks.items()]
        if not rows:
            return paragraphs(joined(*notes))
        columns = ["statistic", "df", "pvalue", "bootstrap"]
        frame = pd.DataFrame(
            list(rows.values()), pd.Index(list(rows), name="Null hypothesis"), columns, object
        )
        frame = frame.loc[:, (frame != "").any()].infer_objects()
        headers = {"pvalue": "Large-sample p", "bootstrap": "Bootstrap p"}
        formats = {"bootstrap": "pvalue"}
        return [
            Table(
                frame, "Likelihood-ratio tests", [joined(*notes)], formats, name="lr_tests", headers=headers
            )
        ]

    def tests(self) -> list[Block]:
        """Test the terms and the dependence."""
        terms, blocks = term_tests(self.fitted), []
        if len(terms):
            notes = ['Each tests that all of a term\'s coefficients are zero; "all" spans the equations.']
            table = Table(terms, "Wald tests", notes, name="wald_tests", headers={"statistic": "Chi-square"})
            blocks.append(self.labels.table(table))
        return [*blocks, *self._ratio_blocks()]

    def paths(self) -> list[Block]:
        """Give the path effects of the same variables, where there is a path model."""
        if not any(variables_of(self.spec, j) for j in range(len(self.spec.responses))):
            return []
        found = attempt(borrowed_paths, self.results, self.options)
        if not isinstance(found, Refusal):
            return found
        # The remedy that ends the message is for someone who asked for a path model.
        return paragraphs(f"Path effects are left out. {found.reason.rsplit('. ', 1)[0].removesuffix('.')}.")

    def _criteria(self) -> Table:
        others = {"Constant dependence": self.evidence.constancy, "Independence": self.evidence.independence}
        fits = {"This model": self.fitted}
        for name, test in others.items():
            # A pairwise likelihood is on another scale than that of independence.
            if isinstance(test, NestedTest) and test.null.spec.is_pairwise == self.spec.is_pairwise:
                fits[name] = test.null
        columns = {name: pd.Series(summaries.criteria_facts(fit), dtype=object) for name, fit in fits.items()}
        notes = ["All on the same rows. A lower criterion is better."] * (len(fits) > 1)
        if not all(margin.is_likelihood for margin in self.spec.margins):
            notes.append("An empirical margin adds nothing to the likelihood or the count of parameters.")
        return Table(pd.DataFrame(columns), "Likelihood and information criteria", notes, name="fit")

    def fit(self) -> list[Block]:
        """Give the criteria, beside those of simpler dependence, and the tests of fit."""
        return [self._criteria(), *self.goodness_blocks()]

    def influence(self) -> list[Block]:
        """Name the rows that move the estimates most."""
        every, evidence = self.evidence.influence, self.evidence
        pulls = every[estimate_figures.notable(self.spec, list(every.columns))]
        sizes = np.nan_to_num(pulls.abs().to_numpy()).round(8)
        rows = np.argsort(-sizes.max(axis=1), kind="stable")[:SHOWN_ROWS]
        columns = sizes[rows].argmax(axis=1)
        frame = pd.DataFrame(
            {
                "Row": [row_name(label).removeprefix("row ") for label in pulls.index[rows]],
                "Coefficient moved most": [self.labels(name) for name in pulls.columns[columns]],
                "Pull": pulls.to_numpy()[rows, columns],
            }
        )
        refitted = evidence.refits
        note = joined(
            "The pull is the estimate less that without the row, in standard errors.",
            f"The model was refitted without each of {counted(refitted, 'row')}; the pulls of the others are "
            "first-order approximations." * (0 < refitted < len(pulls)),
            "All are first-order approximations." * (refitted == 0),
        )
        plain = every.drop(columns=list(summaries.smooth_coefficients(self.spec)))
        large = int((plain.abs().max(axis=1) > 1).sum())
        text = (
            f"{counted(large, 'row')} move{'s' * (large == 1)} a coefficient by more than its standard error."
            if large
            else "No single row moves a coefficient by more than its standard error."
        )
        if evidence.pivot and isinstance(evidence.constancy, NestedTest):
            text += (
                " The test of constant dependence has a likelihood ratio of "
                f"{self.writer.number(evidence.constancy.best.statistic)}; "
                + self.writer.without(evidence.pivot)
            )
        return [
            Paragraph(text),
            Table(frame, "The most influential rows", [note], name="influence"),
            estimate_figures.influence(self.spec, every, self.canvas),
        ]


class UnconvergedChapter(RegressionChapter):
    """A copula regression that did not converge: where it stopped, and nothing that assumes a maximum."""

    def __init__(self, results: Any, options: Options) -> None:
        kept = ("summary", "specification", "data", "coefficients", "diagnostics", "provenance")
        sections = tuple(key for key in options.sections if key in kept) or ("summary",)
        super().__init__(results, replace(options, sections=sections, reps=0))

    def summary(self) -> list[Block]:
        return paragraphs(
            self.writer.opening(self.kind.lower()),
            "Because the fit did not converge, no conclusion is drawn. Tests, measures of dependence, "
            "path effects, criteria and influence are left out. The coefficients and diagnostics show only "
            "where the search stopped.",
        )

    def coefficients(self) -> list[Block]:
        table = self.coefficient_table()
        notes = ["On the link scale, where the search stopped. They have no valid standard errors."]
        return [replace(table, frame=table.frame[["estimate"]], notes=notes)]
