"""The report's scripts, run by a real browser."""

from tests.reports.browser import browse
from tests.reports.example import MARKUP, Example

READER = """
const position = () => document.querySelector("output").textContent;
seen.atFirst = position();
document.querySelectorAll("#replies button")[1].click();
seen.nextPage = position();
document.querySelector("a[data-tags]").click();
seen.linked = position();
const search = document.querySelector("input");
search.value = "REPLY 2";
search.dispatchEvent(new Event("input", { bubbles: true }));
seen.titles = [...document.querySelectorAll("article strong")].map((node) => node.textContent);
seen.reply = document.querySelector("article dd").textContent;
function later() {
  seen.legends = [...document.querySelectorAll(".legendtext")].map((node) => node.textContent);
  seen.linksInFigures = document.querySelectorAll("figure svg a").length;
  seen.textRan = document.title === "ran";
}"""


def test_a_reader_can_page_filter_and_search_and_text_stays_text(tmp_path):
    assert browse(Example().report().to_html(), READER, tmp_path) == {
        "atFirst": "1 to 10 of 25",
        "nextPage": "11 to 20 of 25",
        "linked": "1 to 10 of 12",
        "titles": ["reply 21", "reply 23"],
        "reply": MARKUP,
        "legends": [MARKUP, MARKUP],
        "linksInFigures": 0,
        "textRan": False,
    }
