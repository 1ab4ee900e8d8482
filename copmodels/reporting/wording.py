"""Numbers, lists and strengths of evidence, as they read in a sentence."""

from collections.abc import Iterable

from copmodels.reporting.document.numbers import format_value

# The largest p-value that is called evidence.
WEAKEST = 0.10


def centre_name(level: float | None) -> str:
    """Return "mean" for no level, and otherwise "median" or "0.9 quantile"."""
    return "mean" if level is None else "median" if level == 0.5 else f"{level:g} quantile"


def listed(items: Iterable[object], most: int = 6) -> str:
    """Return "a, b and c", with a count in place of those beyond `most`."""
    words = list(map(str, items))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(*sentences: str) -> str:
    """Return the sentences that are not empty as one text."""
    return " ".join(filter(None, sentences))


def only_if(condition: object, text: str) -> str:
    """Return a sentence or phrase if it applies, and otherwise nothing."""
    return text if condition else ""


def percent(alpha: float) -> str:
    """Return the level of an interval, such as "95%"."""
    return f"{100 * (1 - alpha):.6g}%"


def number(value: object, digits: int) -> str:
    """Return a number as tables print it, with a true minus sign."""
    return format_value(value, "number", digits).replace("-", "−")


def p_equals(pvalue: float, digits: int) -> str:
    """Return "p = 0.071" or "p < 0.001"."""
    text = format_value(pvalue, "pvalue", digits)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def strength(pvalue: float, alpha: float) -> str:
    """Return "strong", "moderate" or "weak" for a p-value, or nothing if it is no evidence to speak of."""
    if pvalue <= min(alpha, 0.05):
        return "strong" if pvalue <= 0.01 else "moderate"
    return "weak" if pvalue <= WEAKEST else ""


def level_name(level: object) -> str:
    """Return a response's level as text, with no decimals on a whole number."""
    return f"{level:.12g}" if isinstance(level, float) else str(level)
