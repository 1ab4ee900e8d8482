"""Saved files: the archive that holds them, and the migration of older formats."""
