"""One plain document structure, its figures, and text, HTML and LaTeX from it."""
