"""The sentences of a report's summary. Each follows from the numbers by a fixed rule, and none is causal."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.fitted.equations import Equation
from copmodels.fitted.specification import Specification
from copmodels.inference.goodness import FitTest, Goodness
from copmodels.margins import Margin, Normal
from copmodels.margins.masses import WORDS, Hurdle, Inflated
from copmodels.predict.changes import Change
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.options import Options
from copmodels.reporting.summaries import copula_name, given_text, pair_text
from copmodels.reporting.wording import (
    centre_name,
    counted,
    joined,
    level_name,
    listed,
    number,
    only_if,
    p_equals,
    percent,
    strength,
)

MAX_FINDINGS = 4


def excludes_zero(frame: pd.DataFrame) -> pd.Series:
    """Tell which rows' intervals exclude zero."""
    return (frame["lower"] > 0) | (frame["upper"] < 0)


def excludes(row: pd.Series) -> bool:
    """Tell whether one row's interval excludes zero."""
    return bool(row["lower"] > 0 or row["upper"] < 0)


def is_binary(margin: Margin) -> bool:
    """Tell whether a margin is that of a yes or a no."""
    return margin.support.discrete and margin.support.high == 1 and not margin.ordered


def clarity(row: pd.Series) -> float:
    """Return the size of one row's estimate in standard errors, or 0 if it has none."""
    return abs(row["estimate"] / row["se"]) if row["se"] > 0 else 0.0


class Writer:
    """Writes about one model, with a report's labels, digits and level."""

    def __init__(self, spec: Specification, options: Options) -> None:
        self.spec, self.labels, self.digits, self.alpha = (
            spec,
            options.labels,
            options.digits,
            options.effort.alpha,
        )

    def number(self, value: object) -> str:
        """Return a number at the report's digits."""
        return number(value, self.digits)

    def interval(self, lower: float, upper: float, kind: str = "") -> str:
        """Return "95% interval 0.1 to 0.3"."""
        if np.isnan([lower, upper]).any():
            return "these data give it no interval"
        return joined(percent(self.alpha), kind, f"interval {self.number(lower)} to {self.number(upper)}")

    def rows(self) -> str:
        """Say how many rows were used and dropped."""
        spec = self.spec
        stand = only_if(spec.count != spec.nobs, f", which stand for {spec.count:,.10g} observations")
        stand += only_if(not spec.weights.is_likelihood, ", with sampling weights")
        dropped = spec.sample.n_dropped
        lost = only_if(dropped, f" ({counted(dropped, 'more row')} had missing values)")
        panel = spec.panel
        groups = f" in {counted(len(panel.sizes), 'group')}" if panel and not panel.is_series else ""
        return f"{counted(spec.nobs, 'row')}{groups}{lost}{stand}"

    def opening(self, model: str, responses: Sequence[str] = ()) -> str:
        """Say what was fitted, and to what."""
        spec, families = self.spec, list(dict.fromkeys(margin.title for margin in self.spec.margins))
        subject = (
            f"This {model} of {listed(map(self.labels, responses or spec.responses))} uses {self.rows()}."
        )
        if spec.panel is not None and spec.likelihood.is_joined:
            copula = copula_name(spec, spec.copula.title)
            return f"{subject} The margin is {families[0]}, and the {copula} copula joins a group's rows."
        if len(spec.responses) == 1:
            return f"{subject} The margin is {families[0]}."
        if not spec.copula.parameters and not spec.copula.edges:
            return f"{subject} The margins are {listed(families)}, and their errors are taken as independent."
        return f"{subject} The margins are {listed(families)}, joined by the {spec.copula.title} copula."

    def unseen(self) -> str:
        """Say which rows have the responses that others lack, and how many are censored."""
        spec, sentences = self.spec, []
        for j, (response, outcome) in enumerate(zip(spec.formula.responses, spec.sample.outcomes)):
            name, rows = self.labels(outcome.name), counted(int(outcome.seen.sum()), "row")
            if response.regime is not None:
                sentences.append(
                    f"{name} is {self.labels(response.stem)} in the {rows} where {self._regime(j)}."
                )
            elif response.condition:
                code = response.condition.code
                where = f"{self.labels(code)} is true" if code in spec.responses else code
                sentences.append(f"{name} is seen in the {rows} where {where}.")
            elif not outcome.seen.all():
                sentences.append(f"{name} is seen in {rows}.")
            if outcome.lower is not None:
                sentences.append(f"{name} is {outcome.where_seen().censoring()}.")
        if spec.selections and spec.likelihood.is_joined:
            sentences.append("Each equation describes everyone, selected or not.")
        if spec.has_missing_responses:
            sentences.append("The estimates assume that the missing responses are missing at random.")
        return joined(*sentences)

    def _regime(self, j: int) -> str:
        switch = self.spec.coded[self.spec.selections[j].by]
        values = switch.decoded(np.unique(switch.observed.values[self.spec.sample.outcomes[j].seen]))
        return f"{self.labels(switch.name)} is {' to '.join(dict.fromkeys(map(spelled, values[[0, -1]])))}"

    def names_of(self, j: int) -> tuple[str, ...]:
        """Return the names by which a user may call a response."""
        return (
            self.spec.responses[j],
            self.spec.formula.responses[j].stem,
            *self.spec.sample.outcomes[j].variables,
        )

    def outcome(self, j: int) -> str:
        """Return what the marginal effects on a response are on, such as "the mean of y"."""
        response = self.spec.coded[j]
        levels, name = response.levels, self.labels(response.name)
        if levels is not None and len(levels) == 2 and not response.margin.ordered:
            return f"the probability that {name} is {level_name(levels[-1])}"
        if response.is_text:
            return f"the mean level of {name}, counted in steps,"
        if is_binary(response.margin):
            return f"the probability that {name} is 1"
        censored = only_if(response.outcome.lower is not None, " before censoring")
        return f"the {centre_name(response.margin.q)} of {name}{censored}"

    def setting(self, change: Change) -> str:
        """Return the words that open a sentence on a change in a column, or in a term."""
        name, frame = self.labels(change.column), self.spec.frame
        if change.is_contrast:
            level, reference = map(spelled, (change.level, change.reference))
            return f"Where {name} is {level} rather than {reference},"
        if change.step is not None:
            return f"For {'one unit' if change.step == 1 else f'{change.step:g}'} more of {name},"
        values = frame[change.column].dropna().unique() if change.column in frame else np.zeros(0)
        if len(values) == 2 and set(ends := values.tolist()) == {0, 1}:
            return self.setting(Change(change.column, max(ends), min(ends)))
        return f"For each unit more of {name},"

    def estimate(self, row: pd.Series, remark: str = "") -> str:
        """Return "0.2 (95% interval 0.1 to 0.3)"."""
        return f"{self.number(row['estimate'])} ({self.interval(row['lower'], row['upper'])}{remark})"

    def judged(self, row: pd.Series, is_ratio: bool = False) -> str:
        """Return an `estimate`, and say so if its interval holds the value of no association."""
        is_unclear = row["lower"] <= is_ratio <= row["upper"]
        return self.estimate(row, only_if(is_unclear, f", which includes {'one' if is_ratio else 'zero'}"))

    def difference(self, row: pd.Series) -> str:
        """Return "is 0.2 lower (95% interval 0.1 to 0.3)", with no direction if the interval has both."""
        if not excludes(row):
            found = f"difference {self.number(row['estimate'])}; {self.interval(row['lower'], row['upper'])}"
            return f"does not clearly differ ({found})"
        ends, direction = sorted(row[["lower", "upper"]].abs()), "higher" if row["lower"] > 0 else "lower"
        return f"is {self.number(abs(row['estimate']))} {direction} ({self.interval(ends[0], ends[1])})"

    def multiple(self, equation: Equation, ratio: pd.Series) -> str:
        """Say by what factor a margin's parameter, or its odds, changes."""
        margin, stem = self.spec.margins[equation.position], equation.parameter.stem
        name = self.labels(self.spec.responses[equation.position])
        subject = f"the parameter {stem} of {name} is"
        if isinstance(margin, Hurdle) and equation.parameter is margin.parameters[-1]:
            subject = f"the odds that {name} is zero are"
        elif isinstance(margin, Inflated) and stem in WORDS.values():
            subject = f"the odds of the point mass of {name} at {stem} are"
        elif equation.parameter.link == "logit":
            subject = f"the odds of the parameter {stem} of {name} are"
        elif stem == "sigma" and type(margin) is Normal:
            subject = f"the standard deviation of {name} is"
        return f"{subject} multiplied by {self.judged(ratio, is_ratio=True)}"

    def evidence(self, claim: str, pvalue: float, test: str, remark: str = "") -> str:
        """Weigh the evidence for a claim, by the p-value of a `test`."""
        if np.isnan(pvalue):
            return f"These data cannot test whether {claim}."
        found = f"{test}, {p_equals(pvalue, self.digits)}{remark}"
        if word := strength(pvalue, self.alpha):
            return f"The evidence that {claim} is {word} ({found})."
        return f"There is no clear evidence that {claim} ({found})."

    def tau(self, taus: pd.DataFrame, pairs: Sequence[Pair], kind: str) -> str:
        """Describe Kendall's tau, from a row for each distinct pair."""
        given = "Given the covariates, " if self.spec.covariates else ""
        tau = f"{given}Kendall's tau" + only_if(
            self.spec.likelihood.dependence.varies, " averaged over the rows"
        )
        if len(taus) > 1:
            low, high = (
                f"{self.number(taus['estimate'].iloc[at])} "
                f"({given_text(self.spec, pairs[at], self.labels, ', ')})"
                for at in (taus["estimate"].argmin(), taus["estimate"].argmax())
            )
            return (
                f"{tau} runs from {low} to {high}. Its {percent(self.alpha)} interval excludes zero for "
                f"{excludes_zero(taus).sum() or 'none'} of the {len(taus):,} pairs."
            )
        row, each = taus.iloc[0], only_if(len(self.spec.responses) > 2, " for every pair of responses")
        if self.spec.panel is not None:
            each = f" between {pair_text(self.spec, pairs[0], self.labels)} of its group"
        elif self.spec.copula.edges:
            each = f" for {given_text(self.spec, pairs[0], self.labels)}"
        interval = self.interval(row["lower"], row["upper"], kind)
        return f"{tau} is {self.number(row['estimate'])}{each} ({interval})."

    def goodness(self, found: Goodness) -> str:
        """Name the margins, and the copula, that a test of fit rejects."""
        # Binary and ordinal margins match any shares, so their tests see little but their own randomisation.
        free = [name for name, m in zip(self.spec.responses, self.spec.margins) if is_binary(m) or m.ordered]
        kept = [test.response not in free for test in found.keys]
        if not any(kept):
            return ""
        pvalues = dict(zip(compress(found.keys, kept), found.frame["pvalue"][kept]))
        table = found.frame[kept].dropna()
        if table.empty or 1 / (1 + found.tally.reps) > self.alpha:
            return "Too few replicates converged for the tests of fit to reject anything."
        rejected = [test for test, pvalue in pvalues.items() if pvalue <= self.alpha]
        level = f"at the {percent(1 - self.alpha)} level"
        bar = only_if(free, f" (bar those of {listed(map(self.labels, free))})")
        tests = f"{len(table)} tests of fit{bar}"
        if not rejected:
            return f"None of the {tests} rejects the model {level}."
        parts, smallest = listed(dict.fromkeys(map(self._tested, rejected))), table["pvalue"].min()
        # A p-value at the bootstrap's floor may stand for any smaller one.
        is_marginal = len(rejected) == 1 and smallest > max(
            self.alpha / len(table), 1.5 / (1 + found.tally.reps)
        )
        return joined(
            f"Of {tests}, {len(rejected)} {'rejects' if len(rejected) == 1 else 'reject'} "
            f"{level}, which casts doubt on {parts} (smallest {p_equals(smallest, self.digits)}).",
            only_if(is_marginal, "One of so many may do that by chance."),
        )

    def trends(self, table: pd.DataFrame) -> str:
        """Name the clearest pattern in the residuals, if it stands out among so many tests (Bonferroni)."""
        pvalues = table[["trend_pvalue", "spread_pvalue"]].stack().dropna()
        if pvalues.empty or pvalues.min() > self.alpha / len(pvalues):
            return ""
        response, covariate, kind = pvalues.idxmin()
        what = "level" if kind == "trend_pvalue" else "spread"
        return (
            f"The {what} of the residuals of {self.labels(response)} changes with {self.labels(covariate)} "
            f"({p_equals(pvalues.min(), self.digits)}), which suggests a missing term."
        )

    def _tested(self, test: FitTest) -> str:
        return "the copula" if test.response is None else f"the margin of {self.labels(test.response)}"


def row_label(label: Hashable) -> str:
    """Return a row's label as text."""
    if isinstance(label, pd.Timestamp) and label.tz is None and label == label.normalize():
        return str(label.date())
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def row_name(label: Hashable) -> str:
    """Return a row's label as it reads in a sentence: "Chile", or "row 12"."""
    return label if isinstance(label, str) else f"row {row_label(label)}"
