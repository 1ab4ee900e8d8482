"""The captioned figures of a fitted model."""
