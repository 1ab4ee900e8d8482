"""Path models fitted to the moments of latent normal scores: with covariates, thresholds or gaps."""
