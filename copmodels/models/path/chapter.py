"""The report of a path model, and the path effects in that of a regression."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.models.path import summary as path_summary
from copmodels.models.regression.findings import Refusal, attempt
from copmodels.reporting import summaries
from copmodels.reporting.chapter import SLOW, Chapter, left_out, or_reason, paragraphs
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Code, Equations, Figure, Notice, Paragraph
from copmodels.reporting.document.grid import HEADERS
from copmodels.reporting.figures import estimates as estimate_figures
from copmodels.reporting.figures import margins as margin_figures
from copmodels.reporting.options import Options
from copmodels.reporting.wording import family_name, joined, listed, p_equals, percent

MAX_DRAWN = 20
MAX_OUTCOMES = 4
MAX_VALIDATED_ROWS = 20_000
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

    def __init__(self, results: Any, options: Options) -> None:
        super().__init__(results, options)
        self.path_fit, self.structure = results._fit, results._fit.spec.structure
        self.responses = [self.structure.names[v] for v in self.structure.responses]
        self.outcome = self.structure.names[self.structure.outcome]

    def work(self) -> float:
        # A replicate costs little more than its ranks, unless the copula has a shape to search for.
        return self.spec.count * self.structure.size / 3 * (SLOW if self.spec.others else 1)

    @cached_property
    def _validation(self) -> pd.DataFrame | Refusal:
        if self.spec.data.nobs > MAX_VALIDATED_ROWS:
            return Refusal(f"It is slow beyond {MAX_VALIDATED_ROWS:,} rows; cross_validate() gives it.")
        return attempt(self.results.cross_validate, 5, rng=self.options.seed)

    @cached_property
    def _bootstrap(self) -> Any:
        return attempt(self.results.bootstrap, self.reps, rng=self.options.seed) if self.reps else None

    @property
    def _resampled(self) -> bool:
        return self._bootstrap is not None and not isinstance(self._bootstrap, Refusal)

    @cached_property
    def _intervals(self) -> pd.DataFrame:
        return (self._bootstrap if self._resampled else self.results).effect_intervals(alpha=self.alpha)

    def _clear(self, effect: str) -> tuple[list[str], int]:
        """Describe the effects of one kind whose interval excludes zero, and count all of that kind."""
        kind = "bootstrap" * self._resampled
        rows = pd.DataFrame(self._intervals).xs(effect, level="effect").dropna()
        clear = rows[(rows["lower"] > 0) | (rows["upper"] < 0)].sort_values(
            "estimate", key=abs, ascending=False
        )
        return [
            f"{self.labels(source)} ({self.writer.number(row['estimate'])}; "
            f"{self.writer.interval(row['lower'], row['upper'], kind)})"
            for source, row in clear.iterrows()
        ], len(rows)

    def _effects_findings(self) -> str:
        outcome, (direct, count) = self.labels(self.outcome), self._clear("direct")
        share = self.results.rsquared[self.outcome]
        sentences = [
            f"The regressors of {outcome} account for {share:.0%} of its variance, on the scale of the "
            "copula's scores."
        ]
        if direct:
            sentences.append(f"The standardised direct paths are clearest from {listed(direct[:4])}.")
        if len(direct) < count or count > 4:
            sentences.append(
                f"The interval excludes zero for {len(direct) or 'none'} of the {count} direct paths."
            )
        mediated, count = self._clear("mediated")
        if mediated:
            sentences.append(
                f"Routes through mediators carry a clear association from {listed(mediated, 4)}."
            )
        elif count:
            sentences.append("No association through the diagram's mediators is clearly different from zero.")
        return joined(
            *sentences,
            "These are associations under the stated diagram, whose arrows the data cannot confirm.",
        )

    def _checks(self) -> str:
        sentences, digits = [], self.options.digits
        if not self.results.is_saturated:
            pvalue = self.results.saturated_test().pvalue
            verdict = "rejects" if pvalue <= self.alpha else "does not reject"
            sentences.append(
                f"A test {verdict} the omission of the other paths ({p_equals(pvalue, digits)})."
            )
        if not isinstance(self._validation, Refusal):
            copula, squares = map(self.writer.number, self._validation["test_mse"])
            sentences.append(
                f"In five-fold cross-validation the mean squared error is {copula} of the variance of "
                f"{self.labels(self.outcome)}, against {squares} for least squares."
            )
        return joined(*sentences)

    def summary(self) -> list[Block]:
        """State the findings in plain words."""
        opening = self.writer.opening(self.kind.lower(), self.responses, self.path_fit.spec.chosen.name)
        if not self.results.converged:
            return paragraphs(
                opening,
                "The fit did not converge, so no conclusion is drawn, and all that follows is provisional.",
            )
        return paragraphs(opening, self._effects_findings(), self._checks())

    def specification(self) -> list[Block]:
        """State the equations and the families."""
        scores = [Equations.name(f"z({self.labels(name)})") for name in self.structure.names]
        lines = []
        for i, v in enumerate(self.structure.responses, start=1):
            terms = [f"P_{{{i},{k}}} {scores[u]}" for k, u in enumerate(self.structure.parents[v], start=1)]
            lines.append(f"{scores[v]} = {' + '.join(terms)} + ε_{{{i}}}")
        families = {name: margin.name for name, margin in zip(self.spec.responses, self.spec.margins)}
        margins = [
            f"{family_name(family)} for {listed(self.labels(n) for n in families if families[n] == family)}"
            for family in dict.fromkeys(families.values())
        ]
        margins = [f"all {family_name(families[self.outcome])}"] if len(margins) == 1 else margins
        text = (
            "z is a variable's standardised score under the copula, P a path and ε a residual. The margins "
            f"are {'; '.join(margins)}."
        )
        notes = path_summary.path_notes(self.path_fit, None)
        return [Code(self.path_fit.spec.diagram.text), Equations(lines), *paragraphs(text, joined(*notes))]

    def coefficients(self) -> list[Block]:
        """Give the paths, beside those of least squares."""
        fit, frame = self.path_fit, self.results.summary_frame(self.alpha)
        tables = [path_summary.coefficient_table(fit, self.results.least_squares._fit, self.alpha)]
        blocks: list[Block] = [*self.relabelled([*tables, *path_summary.family_table(fit, frame)])]
        paths = frame[frame["equation"].isin(self.responses)]
        if len(paths):
            blocks.append(
                estimate_figures.coefficients(self.spec, paths, self.canvas, subject="Standardised paths")
            )
        return blocks

    def tests(self) -> list[Block]:
        """Test the paths that the diagram leaves out."""
        if self.results.is_saturated:
            return paragraphs(
                "A path or a correlation joins every pair of variables, so there is nothing to test."
            )
        test = self.results.saturated_test()
        note = f"The law is {test.method}. A small p-value says that a path or correlation is missing."
        frame = test.summary_frame().drop(columns="method")
        return [Table(frame, "Likelihood-ratio test", [note], {"df": "integer"}, name="lr_tests")]

    def dependence(self) -> list[Block]:
        """Give the correlations that the model implies."""
        frame = self.results.correlations.rename(index=self.labels, columns=self.labels)
        return [Table(frame, "Implied correlations of the scores", name="correlations_implied")]

    def diagram(self) -> Block:
        """Return the path diagram."""
        if self.structure.size > MAX_DRAWN:
            return Paragraph(
                f"The diagram is left out beyond {MAX_DRAWN} variables; plot_diagram() draws it."
            )
        figure = path_summary.path_diagram(self.path_fit, alpha=self.alpha, pyplot=False, rename=self.labels)
        caption = (
            "The path diagram. Arrows carry standardised paths, and two-headed arcs correlations. A line is "
            f"dashed where its {percent(self.alpha)} interval, by the delta method, holds zero."
        )
        return Figure(
            figure,
            caption,
            f"A diagram of the paths to {listed(map(self.labels, self.responses))}.",
            "diagram",
        )

    def effect_tables(self, response: int) -> list[Block]:
        """Return the effects on a response, and its routes."""
        name = self.structure.names[response]
        return [
            replace(table, title=table.title.removesuffix(name) + self.labels(name))
            for table in self.relabelled(path_summary.effect_tables(self.path_fit, response, self.alpha))
        ]

    def paths(self) -> list[Block]:
        """Split each correlation with the outcome into its parts."""
        frame, titles = pd.DataFrame(self._intervals), HEADERS | path_summary.EFFECT_HEADERS
        # Without mediators, the indirect part only repeats the correlated one.
        kinds = frame.index.get_level_values("effect")
        frame = frame[(kinds != "correlated") | ("directed" in kinds)].dropna()[
            ["estimate", "se", "pvalue", "lower", "upper"]
        ]
        frame = (
            frame.rename(index=self.labels, level=0).rename(index=titles, level=1).rename_axis([None, None])
        )
        floor = f"No p-value can be below {2 / (1 + self.reps):.3g}."
        intervals = Table(
            frame,
            f"Effects on {self.labels(self.outcome)}, with intervals",
            [
                joined(
                    self._intervals.notes[-1],
                    floor * self._resampled,
                    "Effects fixed at zero are not listed.",
                )
            ],
            name="effect_intervals",
            headers=summaries.interval_headers(self.alpha),
        )
        refused = (
            [left_out("The bootstrap is", self._bootstrap)] if isinstance(self._bootstrap, Refusal) else []
        )
        return [self.diagram(), *self.effect_tables(self.structure.outcome), *refused, intervals]

    def fit(self) -> list[Block]:
        """Give the estimator and the criteria."""
        return [path_summary.path_facts(self.path_fit)]

    def _qq(self) -> Figure:
        return margin_figures.residual_qq(
            self.results.residuals().iloc[:, :9],
            self.canvas,
            "The first nine responses are drawn." * (len(self.responses) > 9),
        )

    def diagnostics(self) -> list[Block]:
        """Check each variable's normality, and each equation's residuals."""
        table = path_summary.normality_table(pd.DataFrame(self.results.normality()))
        return [self.labels.table(table), or_reason("QQ plots are", self._qq)]

    def validation(self) -> list[Block]:
        """Compare the model's predictions with those of least squares."""
        found = self._validation
        if isinstance(found, Refusal):
            return [left_out("Cross-validation is", found)]
        frame, title = (
            pd.DataFrame(found).rename(index=str.capitalize),
            f"Five-fold cross-validation of {self.labels(self.outcome)}",
        )
        return [Table(frame, title, [joined(*found.notes)], name="validation", headers=VALIDATION_HEADERS)]


def borrowed_paths(results: Any, options: Options) -> list[Block]:
    """Return the diagram and the effects of the path model of a regression's variables."""
    spec = results._fit.spec
    if not all(margin.is_continuous for margin in spec.margins):
        raise UnsupportedError(
            "Every variable of a path model must be continuous, and a response here is not."
        )
    if len(spec.responses) + len(spec.covariates) > MAX_DRAWN:
        raise UnsupportedError(
            f"They are hard to read beyond {MAX_DRAWN} variables; path_model() gives them."
        )
    chapter = PathChapter(results.path_model(), options)
    responses = chapter.structure.responses
    text = joined(
        "These come from a separate path model of the same variables and rows, with empirical margins and a "
        "Gaussian copula. They are standardised associations.",
        "Their errors take the rows as independent." * (results.cov_type in ("cluster", "HAC")),
        f"Tables are given for the first {MAX_OUTCOMES} responses." * (len(responses) > MAX_OUTCOMES),
    )
    tables = [table for v in responses[:MAX_OUTCOMES] for table in chapter.effect_tables(v)[:1]]
    notices = [Notice(f"In the path model: {warning}") for warning in chapter.results.warnings]
    return [*notices, Paragraph(text), chapter.diagram(), *tables]
