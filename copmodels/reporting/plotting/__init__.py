"""The style of figures, and painters that draw arrays."""
