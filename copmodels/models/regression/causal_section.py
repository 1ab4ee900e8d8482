"""What the report of a copula regression says of treatments and of mediation."""

from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.inference.findings import Refusal
from copmodels.models.regression.findings import Mediation, RegressionFindings
from copmodels.predict.changes import Change
from copmodels.predict.treatment import KINDS
from copmodels.reporting.chapter import Chapter, left_out
from copmodels.reporting.claims import Claim, Topic
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block
from copmodels.reporting.prose import clarity
from copmodels.reporting.summaries import interval_headers
from copmodels.reporting.wording import only_if

UNCONFOUNDED = (
    "This split is causal only if the covariates account for all confounding, also between the mediator and "
    "the outcome; mediation(tau=) shows how much it can bear."
)


class CausalSection:
    """The claims and tables on the responses that act on others."""

    def __init__(self, chapter: Chapter, findings: RegressionFindings) -> None:
        self.findings, self.spec, self.writer = findings, findings.spec, chapter.writer
        self.labels, self.focus = chapter.labels, chapter.focus

    @cached_property
    def _mediations(self) -> dict[Mediation, dict[Change, pd.DataFrame] | Refusal]:
        return self.findings.mediations(self.focus)

    @property
    def _splits(self) -> list[tuple[Mediation, Change, pd.DataFrame]]:
        return [
            (route, change, frame)
            for route, found in self._mediations.items()
            if not isinstance(found, Refusal)
            for change, frame in found.items()
        ]

    @property
    def _treatments(self) -> dict[Pair, pd.DataFrame]:
        return {pair: e for pair, e in self.findings.treatments.items() if not isinstance(e, Refusal)}

    @property
    def told(self) -> list[tuple[str, int]]:
        """The columns, with the responses, whose marginal effects would say the same again."""
        outcomes = self.spec.sample.outcomes
        treated = [(name, j) for k, j in self._treatments for name in outcomes[k].variables]
        return treated + [(route.column, route.outcome) for route, _, _ in self._splits]

    @property
    def endogenous(self) -> list[tuple[str, int]]:
        """Each column and response where the first is an endogenous regressor without a treatment effect."""
        spec = self.spec
        pairs = [
            pair
            for pair in spec.explained_pairs
            if spec.likelihood.is_joined and pair not in self._treatments
        ]
        return [(name, j) for k, j in pairs for name in spec.sample.outcomes[k].variables]

    def _treatment_name(self, pair: Pair) -> str:
        cause, outcome = (self.labels(self.spec.formula.responses[j].stem) for j in pair)
        return f"{cause} on {outcome}"

    def _treatment(self, pair: Pair, effects: pd.DataFrame) -> Claim:
        everyone, treated = effects.iloc[0], effects.iloc[-1]
        text = (
            f"If the model's assumptions hold, the average treatment effect of {self._treatment_name(pair)} "
            f"is {self.writer.judged(everyone)}."
        )
        if not np.isclose(everyone["estimate"], treated["estimate"], rtol=1e-3, atol=0):
            text += f" The effect on the treated is {self.writer.judged(treated)}."
        return Claim(text, (*self.writer.names_of(pair[0]), *self.writer.names_of(pair[1])))

    def treatments(self) -> Topic:
        """State the effect of each binary response on those that it acts on."""
        return Topic([self._treatment(*found) for found in self._treatments.items()])

    def _split(self, route: Mediation, change: Change, frame: pd.DataFrame) -> Claim:
        writer, mediator = self.writer, self.labels(self.spec.responses[route.mediator])
        mediated, direct, total = (frame.iloc[k] for k in range(3))
        others = sum(route.outcome == j for _, j in self.spec.explained_pairs) > 1
        text = (
            f"{writer.setting(change)} the effect on {writer.outcome(route.outcome)} that is mediated by "
            f"{mediator} is {writer.judged(mediated)}. The direct effect"
            f"{only_if(others, ', with any other routes,')} is {writer.estimate(direct)}, and the total "
            f"{writer.estimate(total)}."
        )
        about = (route.column, *writer.names_of(route.mediator), *writer.names_of(route.outcome))
        return Claim(text, about, clarity=clarity(mediated))

    def mediation(self) -> Topic:
        """Split the effect of a column into what passes through a mediator, and the rest."""
        return Topic([self._split(*split) for split in self._splits], UNCONFOUNDED)

    def _route_name(self, route: Mediation, change: Change | None = None) -> str:
        column = self.labels(route.column)
        names = (self.labels(self.spec.responses[j]) for j in (route.mediator, route.outcome))
        return " -> ".join([change.label(column) if change else column, *names])

    def _treatment_table(self) -> Table:
        frames = {self._treatment_name(pair): frame for pair, frame in self._treatments.items()}
        frame = pd.concat(frames).rename(index=KINDS, level=1).rename_axis([None, None])
        note = (
            "The change in the outcome's mean when the treatment is set from outside to its second level, in "
            "place of its first. It is causal only if the model accounts for all confounding. Errors allow "
            "for the rows being a sample."
        )
        if any(len(one) == 1 for one in frames.values()):
            note += (
                " The effect on the treated is slow for a model of this size; treatment_effect() gives it."
            )
        headers = interval_headers(self.writer.alpha)
        return Table(frame, "Treatment effects", [note], name="treatment_effects", headers=headers)

    def _mediation_table(self) -> Table:
        frames = {self._route_name(route, change): frame for route, change, frame in self._splits}
        frame = pd.concat(frames).rename(index=str.capitalize, level=1).rename_axis([None, None])
        note = f"Natural effects on the outcome's mean, averaged over the rows. {UNCONFOUNDED}"
        return Table(
            frame, "Mediation", [note], name="mediation", headers=interval_headers(self.writer.alpha)
        )

    def blocks(self) -> list[Block]:
        """Return the tables of the effects, and the reasons for any that are left out."""
        blocks: list[Block] = [self._treatment_table()] if self._treatments else []
        blocks += [self._mediation_table()] if self._splits else []
        refused = {
            **{
                f"The treatment effect of {self._treatment_name(p)}": e
                for p, e in self.findings.treatments.items()
            },
            **{f"The mediation {self._route_name(route)}": e for route, e in self._mediations.items()},
        }
        return blocks + [
            left_out(f"{what} is", why) for what, why in refused.items() if isinstance(why, Refusal)
        ]
