"""The report of a Bayesian quantile regression."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from copmodels.models.regression.findings import Refusal, attempt
from copmodels.models.suqr import figures as posterior_figures
from copmodels.models.suqr import summary as posterior_summary
from copmodels.predict.profiles import variables_of
from copmodels.reporting import background
from copmodels.reporting.chapter import left_out, paragraphs
from copmodels.reporting.conditional_chapter import ConditionalChapter
from copmodels.reporting.document.blocks import Block, Code, Facts, Figure, Paragraph
from copmodels.reporting.plotting import painters
from copmodels.reporting.prose import row_name
from copmodels.reporting.wording import joined, listed, percent

# Leave-one-out holds a value for each row in each draw.
MAX_LEFT_OUT_ROWS = 5000


class SUQRChapter(ConditionalChapter):
    """The sections of a seemingly unrelated quantile regression."""

    kind = "Bayesian quantile regression"
    draws_kind, interval_word = "posterior", "credible"
    effects_method = "Errors and intervals are from the normal approximation to the posterior."

    @property
    def draws(self) -> np.ndarray:
        return self.results.draws.to_numpy()

    def _variation(self) -> str:
        frame = self.results.summary_frame(self.alpha)
        own = [e.label for e in self.spec.equations if e.response is None]
        slopes = frame[frame["equation"].isin(own) & (frame["term"] != "Intercept")]
        clear = slopes.index[(slopes["lower"] > 0) | (slopes["upper"] < 0)]
        if slopes.empty:
            return ""
        if len(clear):
            return f"Dependence varies: the interval of {listed(map(self.labels, clear))} excludes zero."
        covariates = listed(map(self.labels, variables_of(self.spec, None)))
        return f"There is no clear evidence that dependence varies with {covariates}."

    def summary(self) -> list[Block]:
        """State the findings in plain words."""
        opening = joined(
            self.writer.opening(self.kind), f"The posterior is the {self.results.posterior} one."
        )
        if not self.results.converged:
            caution = (
                "The chains have not converged, so no conclusion is drawn, and all below is provisional."
            )
            return paragraphs(opening, caution)
        worst = self.results.diagnostics()
        chains = (
            f"The chains agree: the largest R-hat is {worst['rhat'].max():.3f}, and the least bulk effective "
            f"sample size is {worst['ess_bulk'].min():,.0f}."
        )
        dependence = joined(self.tau_sentence(), self._variation())
        return paragraphs(opening, self.associations(), dependence, joined(chains, self.checks_found()))

    def specification(self) -> list[Block]:
        """State the model, the prior and the posterior."""
        notes = paragraphs(joined(*posterior_summary.posterior_notes(self.results._posterior)))
        return [Code(self.spec.formula.text), *background.model_equations(self.spec, self.labels), *notes]

    def coefficients(self) -> list[Block]:
        """Give the posterior of the coefficients."""
        drawn, frame = self.results._posterior, self.results.summary_frame(self.alpha)
        table = self.readable(posterior_summary.posterior_coefficients(drawn, frame, self.alpha))
        natural = posterior_summary.natural_table(drawn, self.results.natural_frame(self.alpha), self.alpha)
        return [table, *self.relabelled(natural), *self.effects_blocks(), *self.coefficient_figures()]

    def fit(self) -> list[Block]:
        """Give the criteria and the tests of fit."""
        results = self.results
        facts = {"DIC": results.dic, "Effective parameters (DIC)": results.p_dic}
        facts |= {"WAIC": results.waic, "Effective parameters (WAIC)": results.p_waic}
        shares = self.labels.table(posterior_summary.share_table(results._posterior))
        return [Facts(facts), shares, *self.goodness_blocks()]

    def mcmc(self) -> list[Block]:
        """Show whether the chains have converged."""
        drawn, most = self.results._posterior, posterior_figures.MOST_PANELS
        chains, length, size = drawn.run.draws.shape
        note = "R-hat should be under 1.01, and effective sample sizes over 400. MCSE is the error of a mean."
        formats = dict.fromkeys(["ess_bulk", "ess_tail"], "integer")
        table = self.results.diagnostics().summary()
        frame = table.frame.set_axis(pd.MultiIndex.from_tuples(self.results._terms))
        table = replace(table, frame=frame, notes=[note], formats=formats, name="mcmc")
        some = f"At most {most} parameters are drawn." * (size > most)
        traces = joined(
            "Traces of the chains, which should overlap and show no drift.",
            f"Of the {chains} chains, {painters.MAX_CHAINS} are drawn, those furthest apart among them."
            * (chains > painters.MAX_CHAINS),
            f"Each is thinned to {painters.MAX_TRACE} draws." * (length > painters.MAX_TRACE),
            some,
        )
        densities = (
            f"Posterior distributions, with the mean (solid) and the {percent(self.alpha)} credible "
            "interval (dashed)."
        )
        options: dict[str, Any] = {"pyplot": False, "rename": self.labels}
        return [
            self.labels.table(table),
            Figure(
                posterior_figures.trace_figure(drawn, **options),
                traces,
                "Trace plots of the chains.",
                "traces",
            ),
            Figure(
                posterior_figures.posterior_figure(drawn, alpha=self.alpha, **options),
                joined(densities, some),
                "Histograms of the posterior draws.",
                "posterior",
            ),
        ]

    def validation(self) -> list[Block]:
        """Estimate how well the model predicts a row that it has not seen."""
        too_many = Refusal(f"It is slow beyond {MAX_LEFT_OUT_ROWS:,} rows; loo() gives it.")
        found = attempt(self.results.loo) if self.spec.data.nobs <= MAX_LEFT_OUT_ROWS else too_many
        if isinstance(found, Refusal):
            return [left_out("Leave-one-out cross-validation is", found)]
        titles = {
            "elpd_loo": "Expected log density",
            "se": "Its standard error",
            "p_loo": "Effective parameters",
        }
        titles |= {"looic": "LOOIC", "pareto_k": "Largest Pareto k"}
        shapes = self.results._left_out["pareto_k"]
        text = (
            "Leave-one-out cross-validation, by Pareto-smoothed importance sampling. It is unreliable "
            f"for rows with k over 0.7, of which there are {(shapes > 0.7).sum() or 'none'}. "
            f"The most influential by this measure is {row_name(shapes.idxmax())}."
        )
        return [Paragraph(text), Facts({title: found[key] for key, title in titles.items()})]

    def computation(self) -> dict[str, Any]:
        drawn = self.results._posterior
        return (
            {"Sampler": drawn.run.method}
            | posterior_summary.sampler_facts(drawn)
            | {"Bootstrap replicates": self.reps}
        )
