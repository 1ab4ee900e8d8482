"""The sections that copula regression and Bayesian quantile regression share."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.fitted.uncertainty import Uncertainty, by_delta, by_draws
from copmodels.inference.diagnostics import residual_trends
from copmodels.models.regression.findings import Refusal, attempt
from copmodels.numerics.branches import quiet
from copmodels.predict.dependence import distinct_pairs, measures
from copmodels.predict.marginal_effects import marginal_effects
from copmodels.predict.profiles import HELD, spelled, variables_of
from copmodels.predict.scenario import Law
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, left_out, or_reason
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Paragraph
from copmodels.reporting.figures import dependence as dependence_figures
from copmodels.reporting.figures import estimates as estimate_figures
from copmodels.reporting.figures import margins as margin_figures
from copmodels.reporting.figures.canvas import equally_weighted
from copmodels.reporting.wording import joined, percent

# Rows, times responses, times coefficients: marginal effects cost about so many predictions.
MAX_EFFECTS_WORK = 10_000_000
FIT_TESTS = {
    "ks": "Kolmogorov-Smirnov",
    "ad": "Anderson-Darling",
    "cvm": "Cramér-von Mises",
    "kendall": "Kendall's process",
}
MAX_TRENDS = 24
# On a boundary, a measure that is zero comes out as a tiny number.
BOUNDARY_DIGITS = 8
MAX_AVERAGED_ROWS = 4000


class ConditionalChapter(Chapter):
    """The report of a model of responses given covariates.

    Attributes
    ----------
    draws : ndarray or None
        Draws of the coefficients, from which the intervals of dependence come; else the delta method serves.
    draws_kind, interval_word : str
        What to call those draws, and their intervals.
    """

    draws_kind = interval_word = "bootstrap"
    effects_method = "Errors are by the delta method."

    @property
    def draws(self) -> np.ndarray | None:
        return None

    @property
    def uncertainty(self) -> Uncertainty:
        """How the intervals of dependence are found."""
        return by_delta if self.draws is None else by_draws(self.draws)

    @property
    def interval_kind(self) -> str:
        """The word before "interval"."""
        return "" if self.draws is None else self.interval_word

    @cached_property
    def effects(self) -> pd.DataFrame | Refusal:
        """The average marginal effects."""
        spec = self.spec
        if max(spec.data.nobs, 2000) * len(spec.responses) * len(spec.names) > MAX_EFFECTS_WORK:
            return Refusal("They are slow for a model of this size; get_margeff() gives them.")
        return attempt(marginal_effects, self.fitted, None, None, self.alpha)

    def associations(self) -> str:
        """Describe how the responses go with the covariates."""
        if not self.spec.covariates:
            return "The model has no covariates."
        if not isinstance(self.effects, Refusal):
            plain = self._as_coefficients
            return self.writer.associations(self.effects if plain is None else plain, plain is None)
        frame = self.results.summary_frame(self.alpha)
        slopes = frame[frame["equation"].isin(self.spec.responses) & (frame["term"] != "Intercept")]
        clear = ((slopes["lower"] > 0) | (slopes["upper"] < 0)).sum()
        return (
            f"Of the {len(slopes):,} slopes of the responses, {clear:,} have a {percent(self.alpha)} "
            "interval that excludes zero."
        )

    @cached_property
    def _as_coefficients(self) -> pd.DataFrame | None:
        """The coefficients' rows, if every marginal effect is simply a coefficient."""
        if isinstance(self.effects, Refusal):
            return None
        frame, rows = self.results.summary_frame(self.alpha), []
        for (outcome, _), effect in self.effects["estimate"].items():
            same = (frame["equation"] == outcome) & np.isclose(frame["estimate"], effect, 1e-7, 0)
            rows += list(frame.index[same][:1])
        return frame.loc[rows].set_axis(self.effects.index) if len(rows) == len(self.effects) else None

    def readable(self, table: Table) -> Table:
        """Return a table of coefficients relabelled, with the constant parameters of pairs in one block."""
        spec, rows = self.spec, {}
        title = "Partial correlations, each given the responses before its first (atanh link)"
        equations = [equation for equation in spec.equations if equation.response is None]
        for equation, pair in zip(equations, spec.copula.edges):
            if equation.design.is_constant:
                key = summaries.equation_title(spec, equation), "Intercept"
                rows[key] = title, self.canvas.pair_name(spec, pair)
        index = [rows.get(key) or tuple(map(self.labels.title, key)) for key in table.frame.index]
        return (
            replace(table, frame=table.frame.set_axis(pd.MultiIndex.from_tuples(index))) if index else table
        )

    def effects_blocks(self) -> list[Block]:
        """Return the table of marginal effects, unless it would repeat the coefficients."""
        if isinstance(self.effects, Refusal):
            return [left_out("Marginal effects are", self.effects)]
        if self._as_coefficients is not None:
            return []
        note = (
            "The change in each response's mean, or modelled quantile, and in Kendall's tau: per unit of a "
            f"number, or between the levels of a factor. {self.effects_method}"
        )
        frame = self.effects.rename_axis([None, None]).rename(index={"tau": "Kendall's tau"}, level=0)
        headers = {"statistic": "z"} | summaries.interval_headers(self.alpha)
        table = Table(frame, "Average marginal effects", [note], name="marginal_effects", headers=headers)
        return [self.labels.table(table)]

    def coefficient_figures(self) -> list[Block]:
        """Return the figures of the coefficients and the fitted curves."""
        frame = self.results.summary_frame(self.alpha)
        blocks: list[Block] = []
        if any(len(e.design.terms) > len(e.design.smooths) + 1 for e in self.spec.equations):
            blocks.append(estimate_figures.coefficients(self.spec, frame, self.canvas))
        if any(variables_of(self.spec, j) for j in range(len(self.spec.responses))):
            arguments = self.fitted, self.canvas, self.results._uncertainty
            blocks.append(or_reason("Fitted curves are", margin_figures.fitted_curves, *arguments))
        return blocks

    @quiet
    def _averages_over_draws(self) -> pd.DataFrame:
        """Return the draws' summary of each measure's mean over the rows, labelled as in `summaries`."""
        law, rows = Law(equally_weighted(self.fitted, MAX_AVERAGED_ROWS)[0]), {}
        for name, pair in distinct_pairs(self.spec).items():
            for key, quantity in measures(law, pair).items():
                if key == "tau" or not name:
                    etas = quantity.reduce(law.etas(quantity.numbers, self.draws))
                    means = np.atleast_2d(quantity.function(slice(None), etas)).mean(axis=1)
                    ends = np.quantile(means, [self.alpha / 2, 1 - self.alpha / 2])
                    rows[name or summaries.MEASURES.get(key, key)] = means.mean(), means.std(), *ends
        return pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se", "lower", "upper"])

    @cached_property
    def dependence_table(self) -> Table:
        """The measures of dependence, averaged over the rows."""
        (table,) = summaries.dependence_table(self.fitted, self.alpha)
        if self.draws is None:
            note = "Errors and intervals are by the delta method."
            return replace(table, frame=table.frame.round(BOUNDARY_DIGITS), notes=[note])
        frame = self._averages_over_draws().loc[table.frame.index]
        if self.draws_kind == "bootstrap":  # A posterior's estimate is its mean.
            frame["estimate"] = table.frame["estimate"]
        note = f"Errors and percentile intervals are from {len(self.draws):,} {self.draws_kind} draws."
        sampled = self.spec.count > MAX_AVERAGED_ROWS and variables_of(self.spec, None)
        notes = [
            note,
            *[f"Each draw is averaged over a sample of {MAX_AVERAGED_ROWS:,} rows."] * bool(sampled),
        ]
        return replace(table, frame=frame.round(BOUNDARY_DIGITS), notes=notes)

    def tau_sentence(self) -> str:
        """State Kendall's tau."""
        if not self.spec.copula.parameters:
            return "The model takes the responses to be independent." * (len(self.spec.responses) > 1)
        frame, tau = self.dependence_table.frame, summaries.MEASURES["tau"]
        taus = frame if bool(self.spec.copula.edges) else frame[frame.index == tau]
        varies = bool(variables_of(self.spec, None))
        return self.writer.tau(taus, varies, self.interval_kind) if len(taus) else ""

    def _dependence_along(self) -> Table:
        profile = dependence_figures.leading_covariate(self.fitted)
        assert profile is not None
        law, rows = profile.law(profile.landmarks), {}
        for key, quantity in measures(law, (0, 1)).items():
            found = np.array(self.uncertainty(law, quantity, self.alpha))
            if found.any():
                for value, column in zip(profile.landmarks, found.T):
                    setting = f"{self.labels(profile.name)} = {spelled(value)}"
                    rows[summaries.MEASURES.get(key, key), setting] = column[[0, 2, 3]].round(BOUNDARY_DIGITS)
        index = pd.MultiIndex.from_tuples(list(rows))
        note = joined(
            "At the 10th, 50th and 90th percentiles." * (profile.levels is None),
            f"The first {len(profile.landmarks)} levels."
            * (len(profile.levels or ()) > len(profile.landmarks)),
            HELD * (len(variables_of(self.spec, None)) > 1),
        )
        return Table(
            pd.DataFrame(list(rows.values()), index, ["estimate", "lower", "upper"]),
            f"Dependence along {self.labels(profile.name)}",
            [note] if note else [],
            name="dependence_along",
            headers=summaries.interval_headers(self.alpha),
        )

    def dependence(self) -> list[Block]:
        """Describe the strength and shape of dependence."""
        if not self.spec.copula.parameters:
            return []
        fit, canvas, by_pair = self.fitted, self.canvas, bool(self.spec.copula.edges)
        text = (
            "Kendall's tau runs from −1 to 1, and is 0 under independence. Tail dependence is the limiting "
            "chance that one response is extreme when the other is."
        )
        table = self.labels.table(self.dependence_table) if by_pair else self.dependence_table
        blocks: list[Block] = [Paragraph(text), table]
        if variables_of(self.spec, None) and not by_pair:
            blocks.append(or_reason("Dependence along the covariate is", self._dependence_along))
        if variables_of(self.spec, None) or by_pair:
            draw, seed = dependence_figures.dependence, self.options.seed
            blocks.append(or_reason("The figure of tau is", draw, fit, canvas, self.uncertainty, rng=seed))
        return [*blocks, or_reason("Density contours are", dependence_figures.contours, fit, canvas)]

    @cached_property
    def goodness(self) -> pd.DataFrame | Refusal:
        """The tests of fit."""
        if self.reps:
            return attempt(self.results.gof, self.reps, rng=self.options.seed)
        why = ", as it is slow for a model of this size; reps= asks for one" * (self.options.reps is None)
        return Refusal(f"No bootstrap was run{why}.")

    def checks_found(self) -> str:
        """Say what the tests of fit, and those of the residuals, found."""
        if isinstance(self.goodness, Refusal):
            tests = joined(self.goodness.reason * (not self.reps), "The tests of fit are left out.")
        else:
            tests = self.writer.goodness(self.goodness, self.reps)
        # The residuals' tests take the rows as independent, and a quantile margin says nothing of spread.
        valid = self.fitted.choice.kind not in ("cluster", "HAC") and not self.spec.is_ranked
        return joined(
            tests, self.writer.trends(self._trend_tests[0]) if valid and self.spec.covariates else ""
        )

    def goodness_blocks(self) -> list[Block]:
        """Return the tests of fit, and each response's histogram."""
        found, draw = self.goodness, margin_figures.distributions
        histograms = or_reason("Histograms are", draw, self.fitted, self.canvas, rng=self.options.seed)
        if isinstance(found, Refusal):
            return [left_out("Tests of fit are", found), histograms]
        parts = [test.removesuffix(")").partition("(") for test in found.index]
        index = pd.MultiIndex.from_tuples(
            [(f"Margin of {self.labels(y)}" if y else "Copula", FIT_TESTS[test]) for test, _, y in parts]
        )
        notes = ["A small p-value speaks against the model.", *found.attrs["notes"]]
        return [
            Table(pd.DataFrame(found).set_axis(index), "Tests of fit", [joined(*notes)], name="gof"),
            histograms,
        ]

    @cached_property
    def _trend_tests(self) -> tuple[pd.DataFrame, str]:
        rows, sampled = equally_weighted(self.fitted)
        return residual_trends(rows, self.options.seed).rename_axis([None, None]), sampled

    def _trends(self) -> Table:
        frame, sampled = self._trend_tests
        smallest = frame.filter(like="pvalue").min(axis=1).to_numpy().round(8)
        shown = frame.iloc[np.sort(np.argsort(smallest, kind="stable")[:MAX_TRENDS])].rename(
            index=self.labels
        )
        shown.columns = pd.MultiIndex.from_product([["Trend", "Spread"], ["tau", "pvalue"]])
        note = joined(
            "A small p-value suggests that a margin misses a trend in the level, or the spread, of its "
            "response. The p-values take the rows as independent.",
            "Factors have a Kruskal-Wallis test, and no tau." * bool(frame["trend_tau"].isna().any()),
            f"These are the {MAX_TRENDS} smallest of {len(frame):,}." * (len(frame) > MAX_TRENDS),
            sampled,
        )
        return Table(shown, "Residuals against covariates", [note], name="residual_trends")

    def diagnostics(self) -> list[Block]:
        """Check the margins and the copula against the data."""
        arguments, seed = (self.fitted, self.canvas), self.options.seed
        blocks = [
            or_reason("QQ plots are", margin_figures.qq, *arguments, rng=seed),
            or_reason("Residual plots are", margin_figures.residual_plots, *arguments, rng=seed),
        ]
        if self.spec.covariates and len(self._trend_tests[0]):
            blocks.append(self._trends())
        if len(self.spec.responses) > 1:
            blocks += [
                or_reason(
                    "The check of the copula is", dependence_figures.copula_check, *arguments, rng=seed
                ),
                or_reason("The check of the tails is", dependence_figures.tails, *arguments, rng=seed),
            ]
        return blocks
