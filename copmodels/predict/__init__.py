"""What a fitted model says of some rows: predictions, probabilities, dependence and simulation."""
