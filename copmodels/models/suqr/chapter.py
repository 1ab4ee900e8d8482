"""The report of a Bayesian quantile regression."""

import pandas as pd

from copmodels.inference.findings import Refusal
from copmodels.models.suqr import figures, summary
from copmodels.models.suqr.criteria import RELIABLE_K, loo_totals, unreliable_rows
from copmodels.models.suqr.findings import PosteriorFindings
from copmodels.models.suqr.posterior import Posterior
from copmodels.reporting import background
from copmodels.reporting.chapter import Sections, left_out, paragraphs
from copmodels.reporting.claims import Topic
from copmodels.reporting.conditional_chapter import ConditionalChapter
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Figure, Paragraph
from copmodels.reporting.plotting import painters
from copmodels.reporting.prose import row_name
from copmodels.reporting.wording import joined, only_if, percent


class SUQRChapter(ConditionalChapter):
    """The sections of a seemingly unrelated quantile regression."""

    kind = noun = "Bayesian quantile regression"
    findings: PosteriorFindings
    model: Posterior
    effects_method = "Errors and intervals are from the normal approximation to the posterior."

    def sections(self) -> Sections:
        return {
            **super().sections(),
            "summary": self.summary,
            "specification": self.specification,
            "coefficients": self.coefficients,
            "fit": self.fit,
            "mcmc": self.mcmc,
            "validation": self.validation,
        }

    def summary(self) -> list[Block]:
        """State the findings in plain words."""
        basis = self.basis(f"The posterior is the {self.model.kind} one.")
        if not self.model.converged:
            caution = (
                "The chains have not converged, so no conclusion is drawn, and all below is provisional."
            )
            return paragraphs(caution, *(claim.text for claim in basis.claims))
        worst = self.model.diagnostics
        chains = (
            f"The chains agree: the largest R-hat is {worst['rhat'].max():.3f}, and the least bulk effective "
            f"sample size is {worst['ess_bulk'].min():,.0f}."
        )
        return self.told(
            [
                Topic(self.varying_dependence()),
                self.claims.coefficients([e for e in self.spec.dependence if e.has_covariates]),
                *self.covariate_topics(),
                Topic([*Topic.saying(self.tau_sentence()).claims, *self.pair_claims()], noun="tau"),
                basis,
                Topic.saying(chains, self.checks_found()),
            ]
        )

    def specification(self) -> list[Block]:
        """State the model, the prior and the posterior."""
        notes = paragraphs(joined(*summary.posterior_notes(self.model)))
        return [Code(self.spec.formula.text), *background.model_equations(self.spec, self.labels), *notes]

    def coefficients(self) -> list[Block]:
        """Give the posterior of the coefficients."""
        table = summary.posterior_coefficients(self.model, self.alpha, self.coefficient_rows())
        natural = summary.natural_tables(self.model, self.alpha, self.labels)
        return [table, *natural, *self.effects_blocks(), *self.coefficient_figures()]

    def fit(self) -> list[Block]:
        """Give the criteria and the tests of fit."""
        criteria = self.model.deviance_criteria
        facts = {"DIC": criteria["dic"], "Effective parameters (DIC)": criteria["p_dic"]}
        facts |= {"WAIC": criteria["waic"], "Effective parameters (WAIC)": criteria["p_waic"]}
        return [Facts(facts), self.labels.table(summary.share_table(self.model)), *self.goodness_blocks()]

    def mcmc(self) -> list[Block]:
        """Show whether the chains have converged."""
        drawn, most = self.model, figures.MOST_PANELS
        chains, length, size = drawn.run.draws.shape
        note = (
            f"R-hat should be under {drawn.standard.rhat}, and the bulk effective sample size over "
            f"{drawn.standard.ess:,.0f}. MCSE is the error of a mean."
        )
        frame = drawn.diagnostics.set_axis(
            pd.MultiIndex.from_tuples([(key.equation, key.term) for key in drawn.keys])
        )
        formats = dict.fromkeys(["ess_bulk", "ess_tail"], "integer")
        table = Table(frame, "Convergence of the chains", [note], formats, name="mcmc")
        some = only_if(size > most, f"At most {most} parameters are drawn.")
        traces = joined(
            "Traces of the chains, which should overlap and show no drift.",
            only_if(
                chains > painters.MAX_CHAINS,
                f"Of the {chains} chains, {painters.MAX_CHAINS} are drawn, those furthest apart among them.",
            ),
            only_if(length > painters.MAX_TRACE, f"Each is thinned to {painters.MAX_TRACE} draws."),
            some,
        )
        densities = (
            f"Posterior distributions, with the mean (solid) and the {percent(self.alpha)} credible "
            "interval (dashed)."
        )
        return [
            self.labels.table(table),
            Figure(
                figures.trace_figure(drawn, self.canvas),
                traces,
                "Trace plots of the chains.",
                "traces",
            ),
            Figure(
                figures.posterior_figure(drawn, self.canvas),
                joined(densities, some),
                "Histograms of the posterior draws.",
                "posterior",
            ),
        ]

    def validation(self) -> list[Block]:
        """Estimate how well the model predicts a row that it has not seen."""
        found = self.findings.left_out
        if isinstance(found, Refusal):
            return [left_out("Leave-one-out cross-validation is", found)]
        titles = {
            "elpd_loo": "Expected log density",
            "se": "Its standard error",
            "p_loo": "Effective parameters",
        }
        titles |= {"looic": "LOOIC", "pareto_k": "Largest Pareto k"}
        totals = loo_totals(found)
        text = (
            "Leave-one-out cross-validation, by Pareto-smoothed importance sampling. It is unreliable "
            f"for rows with k over {RELIABLE_K}, of which there are {unreliable_rows(found) or 'none'}. "
            f"The most influential by this measure is {row_name(found['pareto_k'].idxmax())}."
        )
        return [Paragraph(text), Facts({title: totals[key] for key, title in titles.items()})]

    def computation(self) -> dict[str, object]:
        return {"Sampler": self.model.run.method, **summary.sampler_facts(self.model)}
