"""Runs unseen before each tutorial. It changes how output looks, and nothing that a reader's code needs."""

import warnings

from IPython import get_ipython

# Text that the prose evaluates goes into its sentence without quotes.
get_ipython().display_formatter.formatters["text/plain"].for_type(str, lambda text, out, _: out.text(text))

# A warning would otherwise name a temporary file of the machine that builds the manual.
warnings.formatwarning = lambda message, category, *_: f"{category.__name__}: {message}\n"
