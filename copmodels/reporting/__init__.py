"""The sections, prose and figures that the three models' reports share. Nothing here is computed."""
