"""The sections that copula regression and Bayesian quantile regression share."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from copmodels.copulas import Vine
from copmodels.copulas.unstructured import Unstructured
from copmodels.fitted.keys import Keyed, Kind, Role
from copmodels.fitted.specification import covariates_of
from copmodels.fitted.uncertainty import Draws
from copmodels.inference.findings import ConditionalFindings, Refusal
from copmodels.predict.follow_up import first_entries
from copmodels.predict.marginal_effects import EffectKey
from copmodels.predict.profiles import Profile
from copmodels.predict.survival import censored_times
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, Sections, left_out, or_reason
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Paragraph
from copmodels.reporting.figures import dependence, estimates, margins, trees
from copmodels.reporting.figures.axes import HELD, spelled
from copmodels.reporting.figures.canvas import sampling_note
from copmodels.reporting.prose import excludes_zero
from copmodels.reporting.wording import joined, listed, only_if, percent

FIT_TESTS = {
    "ks": "Kolmogorov-Smirnov",
    "ad": "Anderson-Darling",
    "cvm": "Cramér-von Mises",
    "kendall": "Kendall's process",
}
MAX_TRENDS = 24
# On a boundary, a measure that is zero comes out as a tiny number.
BOUNDARY_DIGITS = 8


class ConditionalChapter(Chapter):
    """The report of a model of responses given covariates."""

    findings: ConditionalFindings
    effects_method = "Errors are by the delta method."

    def sections(self) -> Sections:
        return {**super().sections(), "dependence": self.dependence, "diagnostics": self.diagnostics}

    def associations(self, described: Collection[int] = ()) -> str:
        """Describe how the responses go with the covariates, bar those that are `described` already."""
        findings = self.findings
        if not self.spec.covariates:
            return "The model has no covariates."
        if not isinstance(findings.effects, Refusal):
            plain = findings.effects_as_coefficients
            found = plain or findings.effects
            rest = [key.response not in (*described, *self._late) for key in found.keys]
            kept = Keyed(found.frame.loc[rest], list(compress(found.keys, rest)))
            return self.writer.associations(kept, averaged=plain is None)
        is_slope = [
            key.role is Role.LOCATION and key.kind is Kind.SLOPE for key in self.spec.keys
        ] & self.spec.listed
        clear = excludes_zero(findings.coefficients[is_slope])
        return (
            f"Of the {len(clear):,} slopes of the responses, {clear.sum():,} have a {percent(self.alpha)} "
            "interval that excludes zero."
        )

    def coefficient_rows(self) -> list[tuple[str, str]]:
        """Return each coefficient's heading and label, with the constant parameters of pairs in one block."""
        spec, rows = self.spec, summaries.coefficient_rows(self.spec, self.labels)
        title = "Partial correlations, each given the responses before its first (atanh link)"
        for equation, pair in zip(spec.dependence, spec.copula.edges):
            if equation.design.is_constant and isinstance(spec.copula, Unstructured):
                rows[equation.columns.start] = title, summaries.pair_text(spec, pair, self.labels)
        return rows

    def _effect_row(self, key: EffectKey) -> tuple[str, str]:
        spec, change = self.spec, key.change.label(self.labels(key.change.column))
        if key.response is not None:
            return self.labels(spec.responses[key.response]), change
        if key.pair is not None and spec.copula.edges:
            return f"tau({summaries.given_text(spec, key.pair, self.labels, ', ')})", change
        return summaries.MEASURES["tau"], change

    def effects_blocks(self) -> list[Block]:
        """Return the table of marginal effects, unless it would repeat the coefficients."""
        effects = self.findings.effects
        if isinstance(effects, Refusal):
            return [left_out("Marginal effects are", effects)]
        if self.findings.effects_as_coefficients is not None:
            return []
        note = (
            "The change in each response's mean, or modelled quantile, and in Kendall's tau: per unit of a "
            f"number, or between the levels of a factor. {self.effects_method}"
        )
        note += only_if(censored_times(self.spec), " The mean of a time reaches beyond the follow-up.")
        frame = effects.frame.set_axis(pd.MultiIndex.from_tuples(list(map(self._effect_row, effects.keys))))
        frame = frame[[key.response not in self._late for key in effects.keys]]
        headers = summaries.statistic_header(self.model) | summaries.interval_headers(self.alpha)
        table = Table(frame, "Average marginal effects", [note], name="marginal_effects", headers=headers)
        return [*([table] if len(frame) else []), *self._before_entry()]

    @property
    def _late(self) -> list[int]:
        """The times whose means and quantiles would rest on a stretch in which hardly anyone is at risk."""
        return list(first_entries(self.spec, range(len(self.spec.responses))))

    def _before_entry(self) -> list[Block]:
        names = [self.labels(self.spec.responses[j]) for j in self._late]
        reason = "They would rest on the time before the first entries, which the data do not show."
        return (
            [Paragraph(f"Fitted values, and effects on the mean of {listed(names)}, are left out. {reason}")]
            if names
            else []
        )

    def coefficient_figures(self) -> list[Block]:
        """Return the figures of the coefficients and the fitted curves."""
        blocks: list[Block] = []
        if any(len(e.design.terms) > len(e.design.smooths) + 1 for e in self.spec.equations):
            blocks.append(estimates.coefficients(self.model, self.canvas))
        if not self._late and margins.with_covariates(self.spec):
            blocks.append(or_reason("Fitted curves are", margins.fitted_curves, self.model, self.canvas))
        return blocks

    def _dependence_table(self) -> Table:
        table = summaries.dependence_table(self.spec, self.findings.dependence, self.alpha, self.labels)
        source, note = (
            self.model.uncertainty,
            "Errors are by the delta method, and intervals follow those of the coefficients.",
        )
        if isinstance(source, Draws):
            note = f"Errors and percentile intervals are from {len(source.draws):,} {source.kind} draws."
        return replace(table, frame=table.frame.round(BOUNDARY_DIGITS), notes=[note])

    def tau_sentence(self) -> str:
        """State Kendall's tau."""
        if not self.spec.likelihood.is_joined:
            return only_if(len(self.spec.responses) > 1, "The model takes the responses to be independent.")
        found, source = self.findings.dependence, self.model.uncertainty
        pairs = [pair for pair, measure in found.keys if measure == "tau"]
        taus = found.frame[[measure == "tau" for _, measure in found.keys]].round(BOUNDARY_DIGITS)
        kind = source.interval_word if isinstance(source, Draws) else ""
        return self.writer.tau(taus, pairs, kind) if pairs else ""

    def _dependence_along(self, profile: Profile) -> Table:
        name, landmarks, frames = self.labels(profile.name), profile.landmarks, {}
        for key, interval in self.findings.dependence_along(profile).items():
            settings = [f"{name} = {spelled(value)}" for value in landmarks]
            frames[summaries.MEASURES.get(key, key)] = interval.frame(
                settings, ["estimate", "lower", "upper"]
            )
        note = joined(
            only_if(profile.levels is None, "At the 10th, 50th and 90th percentiles."),
            only_if(len(profile.levels or ()) > len(landmarks), f"The first {len(landmarks)} levels."),
            only_if(len(covariates_of(self.spec.dependence)) > 1, HELD),
        )
        return Table(
            pd.concat(frames).round(BOUNDARY_DIGITS),
            f"Dependence along {name}",
            [note] if note else [],
            name="dependence_along",
            headers=summaries.interval_headers(self.alpha),
        )

    def dependence(self) -> list[Block]:
        """Describe the strength and shape of dependence."""
        if not self.spec.likelihood.is_joined:
            return []
        model, canvas, by_pair = self.model, self.canvas, bool(self.spec.copula.edges)
        text = (
            "Kendall's tau runs from −1 to 1, and is 0 under independence. Tail dependence is the limiting "
            f"chance that one {'response' if self.spec.panel is None else 'row'} is extreme when another is."
        )
        blocks: list[Block] = [Paragraph(text), self._dependence_table()]
        if isinstance(self.spec.copula, Vine):
            blocks.append(trees.trees(model, canvas))
        profile = Profile.of_dependence(model)
        if profile and not by_pair:
            blocks.append(or_reason("Dependence along the covariate is", self._dependence_along, profile))
        if profile or by_pair:
            source, seed = self.model.uncertainty, self.findings.seed
            blocks.append(
                or_reason("The figure of tau is", dependence.dependence, model, canvas, source, rng=seed)
            )
        if self.spec.panel is None:
            blocks.append(or_reason("Density contours are", dependence.contours, model, canvas))
        return blocks

    def checks_found(self) -> str:
        """Say what the tests of fit, and those of the residuals, found."""
        findings = self.findings
        if isinstance(findings.goodness, Refusal):
            tests = joined(
                only_if(not findings.reps, findings.goodness.reason), "The tests of fit are left out."
            )
        else:
            tests = self.writer.goodness(findings.goodness)
        if findings.trends_are_valid and self.spec.covariates:
            return joined(tests, self.writer.trends(findings.trends))
        return tests

    def goodness_blocks(self) -> list[Block]:
        """Return the tests of fit, and each response's histogram."""
        found = self.findings.goodness
        histograms = or_reason(
            "Histograms are", margins.distributions, self.model, self.canvas, rng=self.findings.seed
        )
        if isinstance(found, Refusal):
            return [left_out("Tests of fit are", found), histograms]
        rows = [
            ("Copula" if response is None else f"Margin of {self.labels(response)}", FIT_TESTS[statistic])
            for statistic, response in found.keys
        ]
        note = joined("A small p-value speaks against the model.", *found.notes)
        return [
            Table(found.frame.set_axis(pd.MultiIndex.from_tuples(rows)), "Tests of fit", [note], name="gof"),
            histograms,
        ]

    def _trends(self) -> Table:
        frame = self.findings.trends.rename_axis([None, None])
        smallest = frame[["trend_pvalue", "spread_pvalue"]].min(axis=1).to_numpy().round(8)
        kept = frame.iloc[np.sort(np.argsort(smallest, kind="stable")[:MAX_TRENDS])].rename(index=self.labels)
        kept.columns = pd.MultiIndex.from_product([["Trend", "Spread"], ["tau", "pvalue"]])
        note = joined(
            "A small p-value suggests that a margin misses a trend in the level, or the spread, of its "
            "response. The p-values take the rows as independent.",
            only_if(frame["trend_tau"].isna().any(), "Factors have a Kruskal-Wallis test, and no tau."),
            only_if(len(frame) > MAX_TRENDS, f"These are the {MAX_TRENDS} smallest of {len(frame):,}."),
            sampling_note(self.model, self.findings.tested_rows),
        )
        return Table(kept, "Residuals against covariates", [note], name="residual_trends")

    def diagnostics(self) -> list[Block]:
        """Check the margins and the copula against the data."""
        model, canvas, seed = self.model, self.canvas, self.findings.seed
        blocks = [
            or_reason("QQ plots are", margins.qq, model, canvas, rng=seed),
            or_reason("Residual plots are", margins.residual_plots, model, canvas, rng=seed),
        ]
        if self.spec.covariates and len(self.findings.trends):
            blocks.append(self._trends())
        if len(self.spec.members) > 1:
            blocks.append(
                or_reason("The check of the copula is", dependence.copula_check, model, canvas, rng=seed)
            )
            blocks.append(or_reason("The check of the tails is", dependence.tails, model, canvas, rng=seed))
        return blocks
