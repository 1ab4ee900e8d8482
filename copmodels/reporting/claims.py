"""What a summary may say, and the rule that chooses and orders it.

A model offers `Topic`s, the one that it was built for first. Claims about a variable in focus move to the
front. Of the rest, a topic states its clearest and names the others.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.reporting.wording import joined, listed

# How many sentences a topic gets, and how many a variable in focus gets from each topic.
MOST_STATED, MOST_IN_FOCUS = 6, 10
# How many of the other claims are named.
MOST_NAMED, MOST_SUBJECTS = 8, 4


class Claim(NamedTuple):
    """One thing that a summary may say.

    Attributes
    ----------
    text : str
        Whole sentences or, after an `opening`, a clause.
    about : tuple of str
        The variables under which a report's focus finds it.
    opening : str
        The first words of a sentence, which the claims that share them complete together.
    clarity : float
        The size of its estimate in standard errors.
    is_clear : bool
        Whether it is worth stating though nobody asked.
    name : pair of str, optional
        A subject and an item, by which it is named if it is not stated: ``("visits with", "income")``.
    """

    text: str
    about: tuple[str, ...] = ()
    opening: str = ""
    clarity: float = np.inf
    is_clear: bool = True
    name: tuple[str, str] | None = None


class Topic(NamedTuple):
    """The claims of one paragraph.

    Attributes
    ----------
    note : str
        How to read them. It follows the first that are stated.
    noun, null : str
        What the named claims are of, and the value that means no association.
    """

    claims: Sequence[Claim]
    note: str = ""
    noun: str = "association of"
    null: str = "zero"

    @classmethod
    def saying(cls, *texts: str, about: Iterable[str] = ()) -> "Topic":
        """Return a paragraph that is always stated, unless it is empty."""
        return cls([Claim(text, tuple(about))] if (text := joined(*texts)) else [])

    def with_numbers(self) -> "Topic":
        """Return it with every claim stated, if they are few and it would otherwise only name them."""
        if len(self.claims) > MOST_STATED or any(claim.is_clear for claim in self.claims):
            return self
        return self._replace(claims=[claim._replace(is_clear=bool(claim.name)) for claim in self.claims])


def _sentences(claims: Sequence[Claim], most: int) -> tuple[list[str], list[Claim]]:
    """Return the clearest sentences that some claims make, in their own order, and the claims left over."""
    groups: dict[str | int, list[Claim]] = {}
    for position, claim in enumerate(claims):
        groups.setdefault(claim.opening or position, []).append(claim)
    ranked = sorted(groups, key=lambda key: -round(max(claim.clarity for claim in groups[key]), 6))
    sentences, rest, chosen = [], [], set(ranked[:most])
    for key, group in groups.items():
        clearest = sorted(range(len(group)), key=lambda k: -group[k].clarity)[:most] if key in chosen else []
        rest += [claim for k, claim in enumerate(group) if k not in clearest]
        if texts := [group[k].text for k in sorted(clearest)]:
            sentences.append(f"{key} {listed(texts, most)}." if isinstance(key, str) else texts[0])
    return sentences, rest


def _names(claims: Iterable[Claim]) -> list[tuple[str, str]]:
    return list(dict.fromkeys(claim.name for claim in claims if claim.name))


def _naming(verb: str, topic: Topic, names: Sequence[tuple[str, str]]) -> str:
    items: dict[str, list[str]] = {}
    for subject, item in names:
        items.setdefault(subject, []).append(item)
    parts = [f"{subject} {listed(own, MOST_NAMED)}" for subject, own in items.items()]
    if len(parts) > MOST_SUBJECTS:
        others = sum(map(len, list(items.values())[MOST_SUBJECTS:]))
        parts[MOST_SUBJECTS:] = [f"and {others:,} more"]
    return f"The interval {verb} {topic.null} for the {topic.noun} {'; '.join(parts)}." if parts else ""


def _digest(topic: Topic) -> tuple[list[str], str]:
    """Return the sentences that a topic states, and those that name the rest."""
    clear = [claim for claim in topic.claims if claim.is_clear]
    sentences, rest = _sentences(clear, MOST_STATED)
    # A factor with one clear contrast is not called unclear for its others.
    found = set(_names(clear))
    unclear = [name for name in _names(topic.claims) if name not in found]
    return sentences, joined(
        _naming("also excludes", topic, _names(rest)), _naming("includes", topic, unclear)
    )


def arranged(topics: Sequence[Topic], focus: Sequence[str]) -> list[str]:
    """Return a paragraph for each variable in `focus`, and then one for what is left of each topic."""
    left, paragraphs = list(topics), []
    told: set[str] = set()

    def once(note: str) -> str:
        is_new = note not in told
        told.add(note)
        return note if is_new else ""

    for variable in focus:
        texts = []
        for k, topic in enumerate(left):
            sentences, rest = _sentences([c for c in topic.claims if variable in c.about], MOST_IN_FOCUS)
            texts += [*sentences, once(topic.note)] if sentences else []
            left[k] = topic._replace(claims=[c for c in topic.claims if variable not in c.about] + rest)
        paragraphs.append(joined(*texts))
    for topic in left:
        sentences, named = _digest(topic)
        paragraphs.append(joined(*sentences, once(topic.note) if sentences else "", named))
    return paragraphs
