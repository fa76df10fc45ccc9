"""Writing verdicts and the regression check as JUnit XML, which CI systems show as tests."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import TextIOBase
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from interp.evaluation.report.summary import limit_text, summarise_regression_check
from interp.evaluation.schema import RegressionCheck
from interp.evaluation.trials import UNDECIDED, Trial
from interp.storage import staged_file

_OPENING = b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="interp">'
_CHECK = "regression check"
# XML cannot hold most of these even as references, and a terminal would obey the rest.
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ReplyCase:
    """One judged reply. As a test it fails if it has a fault, and is skipped if it is undecided."""

    name: str
    action: str
    faults: Sequence[str]
    reasons: Sequence[str]

    @classmethod
    def of_trial(cls, trial: Trial) -> Self:
        name = f"{trial.item.id}, sample {trial.sample}" if trial.sample else str(trial.item.id)
        return cls(name, trial.action, sorted(trial.faults), trial.reasons)


def is_own_junit(path: Path) -> bool:
    """Whether `write_junit` wrote this file, so that a later run may replace it unasked."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_OPENING)) == _OPENING
    return False


def write_junit(
    path: str | Path,
    suite: str,
    replies: Iterable[ReplyCase],
    check: RegressionCheck | None,
    *,
    broken_lines: int = 0,
    overwrite: bool,
) -> Path:
    """Write a suite for the regression check, if there is one, and a suite for the replies."""
    path = Path(path).expanduser()
    with (
        staged_file(path, overwrite=overwrite or is_own_junit(path)) as stage,
        stage.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.write(_OPENING.decode() + "\n")
        if check:
            _write_suite(file, _CHECK, _check_tests(check))
        _write_suite(file, suite, _reply_tests(suite, replies, broken_lines))
        file.write("</testsuites>\n")
    return path


def _write_suite(file: TextIOBase, name: str, tests: Iterable[Element]) -> None:
    """A suite opens with its counts, so its tests wait in a file. They may not fit in memory."""
    counts = Counter[str]()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as body:
        for test in tests:
            counts.update([test.tag, *(child.tag for child in test)])
            body.write(tostring(test, encoding="unicode") + "\n")
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        totals = {attribute: str(counts[tag]) for attribute, tag in tags.items()}
        writer = XMLGenerator(file, "utf-8")
        writer.startElement("testsuite", AttributesImpl({"name": _as_text(name), **totals}))
        file.write("\n")
        body.seek(0)
        shutil.copyfileobj(body, file)
        writer.endElement("testsuite")
        file.write("\n")


def _check_tests(check: RegressionCheck) -> Iterator[Element]:
    def test(name: str, outcome: str, lines: Sequence[str]) -> Element:
        if outcome == "pass":
            return _test(_CHECK, name, "system-out", lines)
        return _test(_CHECK, name, "failure", lines, type=outcome, message=lines[0])

    # The whole check can be inconclusive when each limit passes, as after a failed request.
    yield test("outcome", check["outcome"], list(summarise_regression_check(check)))
    for limit in check["limits"]:
        measure = ":".join(filter(None, (limit["condition"], limit["measure"])))
        yield test(f"{limit['kind']} {measure}", limit["outcome"], [limit_text(limit)])


def _reply_tests(suite: str, replies: Iterable[ReplyCase], broken_lines: int) -> Iterator[Element]:
    for reply in replies:
        name, reasons = reply.name, reply.reasons
        if faults := ", ".join(reply.faults):
            message = f"{faults}: {reasons[0]}" if reasons else faults
            yield _test(suite, name, "failure", reasons, type=faults, message=message)
        elif reply.action in UNDECIDED:
            yield _test(suite, name, "skipped", reasons, message=reply.action)
        else:
            yield _test(suite, name, "system-out" if reasons else None, reasons)
    if broken_lines:
        message = f"{broken_lines} lines could not be read."
        yield _test(suite, "reading the log", "error", [], message=message)


def _test(
    suite: str, name: str, tag: str | None, lines: Sequence[str], **attributes: str
) -> Element:
    test = Element("testcase", classname=_as_text(suite), name=_as_text(name))
    if tag:
        detail = SubElement(test, tag, {key: _as_text(text) for key, text in attributes.items()})
        detail.text = _as_text("\n".join(lines))
    return test


def _as_text(text: str) -> str:
    # Jenkins and GitLab read "[[ATTACHMENT|path]]" in a test's output as a file to publish.
    text = text.replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
    return _NOT_TEXT.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
