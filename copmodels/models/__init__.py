"""The three models and their results, which wire the rest of the package together."""
