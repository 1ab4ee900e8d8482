"""A copula over the rows of each group, in place of several responses."""
