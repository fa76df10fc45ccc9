"""Opens a page in headless Chromium, and returns what a script in it has seen."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

from tests.needs import unavailable

_WATCHER = """<head><script>
const seen = { problems: [] };
for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) {
  addEventListener(kind, (event) => seen.problems.push(event.message ?? event.blockedURI ?? kind));
}
console.error = (message) => seen.problems.push(String(message));
</script>"""
_ENDING = """<script>
setTimeout(() => {
  later();
  seen.problems.push(...performance.getEntriesByType("resource").map((entry) => entry.name));
  document.body.textContent = JSON.stringify(seen);
}, 1000);
</script></body>"""


def browse(html, script, folder, width=1000):
    """`script` fills `seen` at once, and in its function `later` when the figures are drawn."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        unavailable("neither chromium nor google-chrome is on PATH")
    page = folder / "browsed.html"
    before = html.replace("<head>", _WATCHER, 1).rpartition("</body>")[0]
    page.write_text(f"{before}<script>{script}</script>{_ENDING}", encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=3000"]
    flags += [f"--window-size={width},900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    done = subprocess.run(
        [program, *flags, page.as_uri()], capture_output=True, check=True, timeout=120
    )
    seen = json.loads(unescape(re.search(r"<body>(.*)</body>", done.stdout.decode(), re.S)[1]))
    assert seen.pop("problems") == []
    return seen
