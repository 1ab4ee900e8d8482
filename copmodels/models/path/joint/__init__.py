"""Path models of numeric variables alone, fitted by the likelihood of one copula that joins them all."""
