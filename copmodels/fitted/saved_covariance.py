"""What a fit's errors assume, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from copmodels.engine.covariance import COVARIANCES, Covariance
from copmodels.engine.two_way import Crossed


def covariance_state(covariance: Covariance) -> list[object]:
    """Return its tag and its fields."""
    return [covariance.tag, asdict(covariance)]


def saved_covariance(state: Sequence[Any]) -> Covariance:
    """Undo `covariance_state`."""
    tag, fields = state
    return (Crossed if "others" in fields else COVARIANCES[tag])(**fields)
