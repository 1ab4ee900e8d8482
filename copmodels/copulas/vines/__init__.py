"""Regular vines: copulas of many responses, built from a copula for each pair."""
