"""Example data."""

from importlib.resources import files

import pandas as pd


def oecd() -> pd.DataFrame:
    """Return three indicators of the OECD Better Life Index for 41 countries.

    Returns
    -------
    DataFrame
        Indexed by country. ``water`` is the share of people satisfied with their water, ``support`` the
        share with someone to count on, and ``lifeexp`` life expectancy in years. Source: OECD.
    """
    with (files(__name__) / "oecd.csv").open("rb") as file:
        return pd.read_csv(file).set_index("country", drop=False).rename_axis(None)
