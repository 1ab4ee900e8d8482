"""Fits, and what follows from them: tests, resampling, diagnostics, prediction and selection."""
