"""Markov chains: finding modes, drawing, and judging convergence."""
