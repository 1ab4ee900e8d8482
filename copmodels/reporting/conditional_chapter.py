"""The sections that copula regression and Bayesian quantile regression share."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from copmodels.copulas import Vine
from copmodels.copulas.unstructured import Unstructured
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import covariates_of
from copmodels.fitted.uncertainty import Draws
from copmodels.inference.findings import ConditionalFindings, Refusal, attempt, with_slopes
from copmodels.predict.follow_up import first_entries
from copmodels.predict.marginal_effects import EffectKey
from copmodels.predict.profiles import Profile
from copmodels.predict.recording import regimes
from copmodels.predict.survival import censored_times
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, Sections, left_out, or_reason
from copmodels.reporting.claims import Claim, Topic
from copmodels.reporting.covariate_claims import CovariateClaims
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Paragraph
from copmodels.reporting.figures import dependence, estimates, margins, trees
from copmodels.reporting.figures.axes import HELD, spelled
from copmodels.reporting.figures.canvas import sampling_note
from copmodels.reporting.prose import clarity, excludes
from copmodels.reporting.wording import joined, listed, only_if

FIT_TESTS = {
    "ks": "Kolmogorov-Smirnov",
    "ad": "Anderson-Darling",
    "cvm": "Cramér-von Mises",
    "kendall": "Kendall's process",
}
TAILS = ("tail_lower", "tail_upper")
MAX_TRENDS = 24
# On a boundary, a measure that is zero comes out as a tiny number.
BOUNDARY_DIGITS = 8


class ConditionalChapter(Chapter):
    """The report of a model of responses given covariates."""

    findings: ConditionalFindings
    noun = "model"
    effects_method = "Errors are by the delta method."

    def sections(self) -> Sections:
        return {**super().sections(), "dependence": self.dependence, "diagnostics": self.diagnostics}

    @cached_property
    def claims(self) -> CovariateClaims:
        """What may be said of the covariates."""
        return CovariateClaims(self.findings, self.writer, self.focus)

    def covariate_topics(
        self, described: Collection[int] = (), told: Collection[tuple[str, int]] = ()
    ) -> list[Topic]:
        """Describe the margins' covariates, bar the responses `described` and the pairs `told` of."""
        spec, ratios = self.spec, self.findings.ratios.index
        own = [equation for equation in spec.locations if equation.position not in described]
        # A difference in a mean would depend on the rows' exposures, which a ratio of rates does not.
        by_slope = [
            equation
            for equation in own
            if equation.position in self._late
            or (equation.design.side.offsets and any(key.name in ratios for key in equation.keys))
        ]
        rest = [equation.position for equation in own if equation not in by_slope]
        shapes = [
            e
            for e in spec.equations
            if e.role is Role.SHAPE and e.has_covariates and not summaries.is_cut(spec, e)
        ]
        return [
            self.claims.varying_slopes(rest),
            self.claims.coefficients([*by_slope, *shapes]).with_numbers(),
            *([self.claims.associations(rest, told)] if rest and spec.covariates else []),
            self.claims.offsets(),
            *([self.claims.across_equations()] if self.focus else []),
        ]

    def varying_dependence(self) -> list[Claim]:
        """Say how far Kendall's tau moves with each covariate of the copula."""
        if self.spec.copula.edges:
            return self.claims.effects_on_tau()
        found = []
        for name in with_slopes(self.spec.dependence):
            if isinstance(profile := attempt(Profile, self.model, name), Refusal):
                continue
            along = attempt(self.findings.dependence_along, profile)
            if isinstance(along, Refusal) or "tau" not in along:
                continue
            taus = along["tau"].frame(list(map(spelled, profile.landmarks))).round(BOUNDARY_DIGITS)
            ends = (
                {0, len(taus) - 1}
                if profile.levels is None
                else {taus.estimate.argmin(), taus.estimate.argmax()}
            )
            values = [
                f"{self.writer.estimate(row)} at {self.labels(name)} = {value}"
                for value, row in taus.iloc[sorted(ends)].iterrows()
            ]
            held = only_if(
                len(covariates_of(self.spec.dependence)) > 1, ", with the others at typical values"
            )
            found.append(Claim(f"Kendall's tau is {listed(values)}{held}.", (name,)))
        return found

    def basis(self, *remarks: str) -> Topic:
        """Say what was fitted, and to which rows."""
        return Topic.saying(
            self.writer.opening(self.noun),
            only_if(not self.spec.covariates, "The model has no covariates."),
            self.writer.unseen(),
            *remarks,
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

    def ratio_blocks(self) -> list[Block]:
        """Return the odds, rate and other ratios, but for those of times, which have their own section."""
        ratios, times = self.findings.ratios, censored_times(self.spec)
        keys = {
            key: summaries.ratio_subject(self.spec, equation, self.labels)
            for equation in self.spec.equations
            if equation.position not in times
            for key in compress(equation.keys, self.spec.listed[equation.columns])
            if key.name in ratios.index
        }
        if not keys:
            return []
        rows = [
            (f"{str(ratios.at[key.name, 'ratio']).capitalize()} of {subject}", self.labels(key.term))
            for key, subject in keys.items()
        ]
        frame = ratios.loc[[key.name for key in keys], ["estimate", "lower", "upper", "pvalue"]]
        note = "The exponentiated coefficients: per unit of a term, or against a factor's reference level."
        return [
            Table(
                frame.set_axis(pd.MultiIndex.from_tuples(rows)),
                "Other ratios" if times else "Ratios",
                [note],
                name="other_ratios" if times else "ratios",
                headers=summaries.interval_headers(self.alpha),
            )
        ]

    def effects_blocks(self) -> list[Block]:
        """Return the table of marginal effects, unless it would repeat the coefficients."""
        effects = self.findings.effects
        if isinstance(effects, Refusal):
            return [left_out("Marginal effects are", effects)]
        if self.findings.effects_as_coefficients is not None:
            return []
        # A spline says nothing of the times beyond the follow-up, on which a mean would rest.
        times = censored_times(self.spec)
        unknown = [j for j in times if any(p.in_curve for p in self.spec.margins[j].parameters)]
        kept = [key.response not in (*self._late, *unknown) for key in effects.keys]
        keys = list(compress(effects.keys, kept))
        if not keys:
            return self._before_entry()
        of_tau = only_if(any(key.response is None for key in keys), ", and in Kendall's tau")
        note = joined(
            f"The change in each response's mean, or modelled quantile{of_tau}: per unit of a number, or "
            "between the levels of a factor.",
            self.effects_method,
            only_if(
                any(key.response in times for key in keys), "The mean of a time reaches beyond the follow-up."
            ),
        )
        frame = effects.frame.loc[kept].set_axis(pd.MultiIndex.from_tuples(list(map(self._effect_row, keys))))
        headers = summaries.statistic_header(self.model) | summaries.interval_headers(self.alpha)
        notes = [note, *(summaries.lopsided_notes(frame) if "statistic" in frame else [])]
        table = Table(frame, "Average marginal effects", notes, name="marginal_effects", headers=headers)
        return [table, *self._before_entry()]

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
        # Times have their survival curves, which stay within the follow-up.
        if not self._late and set(margins.with_covariates(self.spec)) - set(censored_times(self.spec)):
            axes = with_slopes(self.spec.locations)
            along = next(
                (name for name in self.focus if name in axes and name not in self.spec.crowded), None
            )
            blocks.append(
                or_reason("Fitted curves are", margins.fitted_curves, self.model, self.canvas, along)
            )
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
        """State Kendall's tau, and any tail dependence."""
        if not self.spec.likelihood.is_joined:
            return ""
        found, source = self.findings.dependence, self.model.uncertainty
        pairs = [pair for pair, measure in found.keys if measure == "tau"]
        taus = found.frame[[measure == "tau" for _, measure in found.keys]].round(BOUNDARY_DIGITS)
        kind = source.interval_word if isinstance(source, Draws) else ""
        tails = [
            f"{summaries.MEASURES[measure]} is {self.writer.estimate(row)}."
            for (_, measure), (_, row) in zip(found.keys, found.frame.round(BOUNDARY_DIGITS).iterrows())
            if measure in TAILS and row["estimate"] > 0
        ]
        return joined(self.writer.tau(taus, pairs, kind), *tails) if pairs else ""

    def pair_claims(self) -> list[Claim]:
        """State Kendall's tau of each pair that has a parameter of its own, if there are several."""
        spec, claims = self.spec, []
        if len(spec.copula.edges) < 2 or spec.panel is not None:
            return []
        found = self.findings.dependence
        for (pair, _), (_, row) in zip(found.keys, found.frame.round(BOUNDARY_DIGITS).iterrows()):
            name = summaries.given_text(spec, pair, self.labels, " with ")
            family = (
                f", by a {spec.copula.link_of[pair].copula.title} copula,"
                if isinstance(spec.copula, Vine)
                else ""
            )
            text = f"Kendall's tau of {name}{family} is {self.writer.estimate(row)}."
            short = "of", f"({summaries.given_text(spec, pair, self.labels, ', ')})"
            about = (*self.writer.names_of(pair[0]), *self.writer.names_of(pair[1]))
            claims.append(Claim(text, about, "", clarity(row), excludes(row), short))
        return claims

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
        member = "response" if self.spec.panel is None else "row"
        text = joined(
            "Kendall's tau runs from −1 to 1, and is 0 under independence.",
            only_if(
                any(measure in TAILS for _, measure in self.findings.dependence.keys),
                f"Tail dependence is the limiting chance that one {member} is extreme when another is.",
            ),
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
        has_densities = sum(margin.is_continuous and not margin.ranked for margin in self.spec.margins) > 1
        # Regimes are never seen together, and the contours of times would run far beyond the follow-up.
        if (
            self.spec.panel is None
            and has_densities
            and not (regimes(self.spec) or censored_times(self.spec))
        ):
            blocks.append(or_reason("Density contours are", dependence.contours, model, canvas))
        return blocks

    def checks_found(self) -> str:
        """Say what the tests of fit, and those of the residuals, found."""
        findings = self.findings
        if isinstance(findings.goodness, Refusal):
            # Someone who asked for no bootstrap need not be told of it.
            reason = only_if(not findings.reps, findings.goodness.reason)
            tests = only_if(findings.effort.reps != 0, joined("The tests of fit are left out.", reason))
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
