"""Checks of exported reports by the programs that readers use: pdflatex and Chromium."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

PHONE_WIDTH = 400
TOLERATED_OVERFLOW = 2.0  # Points.
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def absent(program):
    reason = f"{program} is not installed"
    if os.environ.get("COPMODELS_REQUIRE_PROGRAMS"):
        pytest.fail(f"{reason}, and COPMODELS_REQUIRE_PROGRAMS is set")
    pytest.skip(reason)


def find_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or absent(names[0])


def compile_latex(path):
    """Compile `path` in its folder and return the text of the PDF. Errors and overfull boxes fail."""
    path = Path(path)
    pdflatex, pdftotext = find_program("pdflatex"), find_program("pdftotext")
    command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", path.name]
    for _ in range(2):  # The second run has the contents.
        run = subprocess.run(command, cwd=path.parent, capture_output=True, timeout=120)
        assert run.returncode == 0, run.stdout.decode(errors="replace")[-1200:]
    log = path.with_suffix(".log").read_text(errors="replace")
    boxes = re.finditer(r"(?:Overfull \\[hv]box \(|Float too large for page by )([\d.]+)pt.*\n.*", log)
    overfull = [box.group() for box in boxes if float(box[1]) > TOLERATED_OVERFLOW]
    assert not overfull, "\n".join(overfull)
    assert "Missing character" not in log, re.findall("Missing character.*", log)
    extract = [pdftotext, "-layout", "-enc", "UTF-8", path.with_suffix(".pdf"), "-"]
    return subprocess.run(extract, capture_output=True, check=True).stdout.decode()


@contextmanager
def browser_page(width=PHONE_WIDTH):
    """Yield an empty page of headless Chromium, which is offline."""
    chromium = find_program("chromium", "chromium-browser", "google-chrome")
    if find_spec("playwright") is None:
        absent("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        try:
            yield browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        finally:
            browser.close()


def check_in_browser(path):
    """Open `path` at a phone's width and return its text.

    Errors, requests for anything else, broken images or links, and sideways scrolling fail the test.
    """
    address = Path(path).resolve().as_uri()
    errors, requests = [], []
    with browser_page() as page:
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: request.is_navigation_request() or requests.append(request.url))
        page.goto(address)
        width = page.evaluate("document.documentElement.scrollWidth")
        images = page.evaluate("[...document.images].filter(i => !i.naturalWidth || !i.alt).map(i => i.alt)")
        links = page.evaluate(
            "[...document.links].map(a => a.hash).filter(h => h && !document.getElementById(h.slice(1)))"
        )
        text = page.inner_text("body")
    requests = [url for url in requests if not url.startswith("data:")]
    assert not requests, f"requests: {requests}"
    assert not errors, f"console errors: {errors}"
    assert not images, f"images that are broken or have no alt text: {images}"
    assert not links, f"links to nowhere: {links}"
    assert width <= PHONE_WIDTH, f"scrolls sideways: {width} px wide"
    return text
