import os
from pathlib import Path

from copmodels import __version__

project, release = "copmodels", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
html_static_path, html_css_files = ["_static"], ["manual.css"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True

# The tutorials run as they are built. Their prose takes its numbers from the run, and hidden cells assert
# what it says of them. A failed assertion, or a warning that a cell does not expect, fails the build.
nb_execution_mode = "inline"
nb_execution_in_temp = True
nb_execution_timeout = 300
nb_execution_show_tb = True
nb_eval_name_regex = ".+"
nb_output_stderr = "error"
nb_merge_streams = True
os.environ["PYTHONSTARTUP"] = str(Path(__file__).parent / "tutorials" / "startup.py")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def setup(app):
    # The output depends on the package, which Sphinx does not watch, so no tutorial is ever up to date.
    app.connect("env-get-outdated", lambda app, env, *_: [d for d in env.found_docs if "tutorials/" in d])
