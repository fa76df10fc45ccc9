"""The report's scripts, run by a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from tests.reports.example import MARKUP, Example

READER = """<script>
const seen = {};
const position = () => document.querySelector("output").textContent;
seen.atFirst = position();
document.querySelectorAll("#replies button")[1].click();
seen.nextPage = position();
document.querySelector("a[data-tags]").click();
seen.linked = position();
const search = document.querySelector("input");
search.value = "REPLY 2";
search.dispatchEvent(new Event("input", { bubbles: true }));
seen.found = [...document.querySelectorAll("article strong")].map((node) => node.textContent);
seen.reply = document.querySelector("article dd").textContent;
setTimeout(() => {
  seen.legends = [...document.querySelectorAll(".legendtext")].map((node) => node.textContent);
  seen.linksInFigures = document.querySelectorAll("figure svg a").length;
  seen.textRan = document.title === "ran";
  document.body.textContent = JSON.stringify(seen);
}, 500);
</script></body>"""


def test_a_reader_can_page_filter_and_search_and_text_stays_text(tmp_path):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("neither chromium nor google-chrome is on PATH")
    page = tmp_path / "report.html"
    before, _, _ = Example().report().to_html().rpartition("</body>")
    page.write_text(before + READER, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=2000", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    done = subprocess.run(
        [program, *flags, page.as_uri()], capture_output=True, check=True, timeout=120
    )
    assert json.loads(unescape(re.search(r"<body>(.*)</body>", done.stdout.decode(), re.S)[1])) == {
        "atFirst": "1 to 10 of 25",
        "nextPage": "11 to 20 of 25",
        "linked": "1 to 10 of 12",
        "found": ["reply 21", "reply 23"],
        "reply": MARKUP,
        "legends": [MARKUP, MARKUP],
        "linksInFigures": 0,
        "textRan": False,
    }
