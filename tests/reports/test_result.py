import json
from dataclasses import dataclass
from html.parser import HTMLParser

import pytest
from plotly.offline import get_plotlyjs

from interp.errors import InterpError
from interp.reports import Result, load_result
from tests.reports.example import Example


def tags_in(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_a_saved_result_loads_with_the_versions_that_made_it(tmp_path):
    result = Example(libraries={"interp": "0.0.1"})
    result.save(tmp_path)
    data = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert (data["format_version"], data["kind"], data["values"]) == (1, "example", [0.25, None])
    assert load_result(tmp_path).to_json() == result.to_json() == data


def test_only_the_same_result_replaces_a_saved_one_unasked(tmp_path):
    Example().save(tmp_path)
    Example().save(tmp_path)
    with pytest.raises(InterpError, match="overwrite"):
        Example(values=(1.0, 2.0)).save(tmp_path)
    Example(values=(1.0, 2.0)).save(tmp_path, overwrite=True)
    assert load_result(tmp_path).values == (1.0, 2.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format_version": 1, "kind": "example"}', "damaged"),
        ('{"format_version": 2}', "Upgrade"),
        ('{"format_version": 1, "kind": "__main__"}', "unknown kind"),
    ],
)
def test_an_unreadable_result_is_explained(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(InterpError, match=message):
        load_result(tmp_path)


def test_the_report_is_one_offline_file_that_opens_with_the_finding():
    page = Example().report().to_html()
    assert page.count(get_plotlyjs()) == 1
    assert page.index("It was found.") < page.index("<table") < page.index("Provenance")
    assert [a["href"] for _, a in tags_in(page) if "src" in a or "href" in a] == ["#replies"]


def test_text_adds_no_tags():
    result = Example()
    scripts = [tag for tag, _ in tags_in(result.report().to_html()) if tag == "script"]
    assert len(scripts) == len(["figure", "figure", "replies", "plotly", "report"])
    assert not {"script", "a"} & {tag for tag, _ in tags_in(result._repr_html_())}
    assert "<" not in result.plot().data[1].name


def test_a_subclass_that_does_not_say_what_to_store_is_told_how():
    @dataclass(frozen=True, kw_only=True, repr=False, eq=False)
    class Unstored(Example):
        _payload = Result._payload

    with pytest.raises(NotImplementedError, match="must set _schema, or override _payload"):
        Unstored().to_json()
