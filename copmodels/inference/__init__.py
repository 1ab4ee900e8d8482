"""Tests, bootstraps and diagnostics, for any fitted model."""
