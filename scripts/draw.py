"""Save a result's main figure as a PNG, with headless Chromium."""

import argparse
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import interp

WIDTH, HEIGHT = 860, 420


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run folder")
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        parser.error("neither chromium nor google-chrome is on PATH")
    figure = interp.load_result(arguments.run).plot()
    figure.update_layout(width=WIDTH - 20, height=HEIGHT - 20)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    with TemporaryDirectory() as scratch:
        page = Path(scratch) / "figure.html"
        figure.write_html(page, config={"staticPlot": True})
        flags += [f"--user-data-dir={scratch}/profile", f"--window-size={WIDTH},{HEIGHT}"]
        flags += ["--virtual-time-budget=2000", f"--screenshot={arguments.image.resolve()}"]
        subprocess.run([browser, *flags, page.as_uri()], check=True, capture_output=True)


if __name__ == "__main__":
    main()
