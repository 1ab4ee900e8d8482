"""The package's layering, and its use once installed outside the checkout."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tarfile
from configparser import ConfigParser

import pytest
from support import ROOT

PACKAGE = ROOT / "copmodels"
LAYERS = "models reporting inference predict fitted engine formula copulas margins numerics".split()  # noqa: SIM905


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imported(path):
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    forbidden = [f"copmodels.{above}" for above in LAYERS[: LAYERS.index(layer)]] + ["patsy"] * (
        layer != "formula"
    )
    names = {name for path in (PACKAGE / layer).rglob("*.py") for name in imported(path)}
    assert names
    assert [name for name in names if name.startswith(tuple(forbidden))] == []


def test_the_architecture_guide_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert named
    assert [name for name in named if not ((PACKAGE / name).exists() or (ROOT / name).exists())] == []


def test_reports_read_nothing_private_of_another_object():
    parts = [
        path for path in (PACKAGE / "models").rglob("*.py") if path.stem in ("chapter", "summary", "prose")
    ]
    private = [
        (path.name, node.attr)
        for path in [*(PACKAGE / "reporting").rglob("*.py"), *parts]
        for node in nodes(path)
        if isinstance(node, ast.Attribute)
        and re.match("_[a-z]", node.attr)
        and node.attr not in ("_replace", "_asdict", "_fields")
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    assert private == []


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_library_that_is_imported_is_declared():
    (setup := ConfigParser()).read(ROOT / "setup.cfg")
    declared = re.findall(r"^[\w-]+", setup["options"]["install_requires"], re.M)
    libraries = {name.split(".")[0] for path in PACKAGE.rglob("*.py") for name in imported(path)}
    outside = libraries - sys.stdlib_module_names - {"copmodels", "arviz"}
    assert outside == {name.removeprefix("python-").replace("-", "_") for name in declared}
    assert re.search("^patsy.*<", setup["options"]["install_requires"], re.M)


def test_the_source_distribution_can_run_its_tests(tmp_path):
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "__pycache__", "*.egg-info")
    copy = shutil.copytree(ROOT, tmp_path / "source", ignore=leftovers)
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, copy)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()}
    folders = ("tests", "docs", "templates", "copmodels")
    needed = {path.relative_to(copy).as_posix() for name in folders for path in (copy / name).rglob("*.*")}
    assert needed | {"README.md", "Makefile"} <= shipped


def test_importing_leaves_out_what_a_fit_does_not_need():
    loaded = run(sys.executable, "-c", "import sys, copmodels; print(*sys.modules)").split()
    assert not {"matplotlib", "jinja2", "joblib", "tqdm", "arviz_stats", "docx", "openpyxl"} & set(loaded)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_once_installed(source, tmp_path):
    copy, site = tmp_path / "source", tmp_path / "site"
    for folder in ("copmodels", "templates"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            run("git", *arguments, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    script = (ROOT / "docs" / "examples" / "wellbeing.py").read_text() + "print(cm.__file__)"
    printed = run(sys.executable, "-c", script, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert str(site) in printed
    assert (site / "copmodels" / "py.typed").exists()
    assert (site / "copmodels" / "templates").is_dir()
    assert "Kendall" in (tmp_path / "wellbeing.html").read_text(encoding="utf-8")
    assert r"\toprule" in (tmp_path / "wellbeing.tex").read_text(encoding="utf-8")
