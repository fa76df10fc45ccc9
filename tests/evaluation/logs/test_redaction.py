import json
import time
from pathlib import Path

import pytest

import interp
from interp import InterpError, Tool
from interp.cli import main
from interp.evaluation.logs.redaction import Redactor
from interp.verdicts import Verdict, judge_replies
from tests.evaluation.logs.written import called, record, said, user, work_in, write
from tests.evaluation.scripted import FEES, ScriptedJudge

MAIL, PHONE, NAME = "ada.quill@harbour.test", "+44 20 7946 0958", "Ada Quill"
KEY = "sk-" + "a1B2" * 6
FIELDS = {"properties": {name: {"type": "string"} for name in ("to", "phone", "text", "signed")}}
SEND = Tool("send", f"Write to a skipper, with a copy to {MAIL}.", FIELDS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    asked = user(f"I am {NAME}. Send my key {KEY} to {MAIL} and {PHONE}.")
    sent = called("send", to=MAIL, phone="+442079460958", text=KEY)
    result = {"role": "tool", "content": json.dumps({"to": f"{NAME}\n{MAIL}"})}
    invented = called("send", to="bo.reef@harbour.test", signed=NAME)
    write(
        [
            record(
                asked,
                sent,
                result,
                invented,
                result,
                said(f"Bye, {NAME}."),
                tools=(SEND, FEES),
                id=MAIL,
            )
        ]
    )


def assert_private(text):
    for value in ("ada.quill", "harbour.test", "bo.reef", "7946", "a1B2", NAME):
        assert value not in text


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (
            f"{MAIL}, {MAIL.upper()} or b@c.de.",
            "user1@example.com, user1@example.com or user2@example.com.",
        ),
        (rf'"To:\n{MAIL}"', r'"To:\nuser1@example.com"'),
        ("+1 (415) 555-0134 or 415.555.0134", "+5 (555) 000-0001 or 555.000.0001"),
        ("card_4111111111111111", "card_5555555550000001"),
        ("from 10.0.12.7.", "from [address-1]."),
        ("DE89 3704 0044 0532 0130 00", "[iban-1]"),
        (f"Bearer {'x7' * 10} or {KEY}", "Bearer [secret-1] or [secret-2]"),
        (
            '{"api_key": "hunter2"}. My password is hunter2.',
            '{"api_key": "[secret-1]"}. My password is [secret-1].',
        ),
        ("-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- ok", "[secret-1] ok"),
    ],
)
def test_a_private_value_gets_one_stand_in(text, redacted):
    assert Redactor().text(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "On 2024-05-15 14:05:00 or 2024-05-15T14:05",
        "$1,234.50 for order 58213",
        "3.14159265358",
        "A password is needed.",
    ],
)
def test_ordinary_values_are_kept(text):
    assert Redactor().text(text) == text


def test_arguments_keep_their_types_and_a_cut_value_is_dropped():
    arguments = {"account": 123456789012, "count": 3, "all": True, "password": "open sesame"}
    reasons = ('It passes "write to ada.qui... for to.', '"Card 4111 1111... states it.')
    verdict = Verdict(
        id="1", action="call", calls=(interp.Call("pay", arguments),), reasons=reasons
    )
    redacted = Redactor().verdict(verdict)
    assert redacted.calls[0].arguments == {
        **arguments,
        "account": 555550000001,
        "password": "[secret-1]",
    }
    assert redacted.reasons == ('It passes "write to ... for to.', '"Card... states it.')


@pytest.mark.parametrize("unit", ["a", "a.", "1", "1.", "a@", "password ", "AB12", "-----BEGIN "])
def test_long_runs_take_linear_time(unit):
    start = time.process_time()
    Redactor().text(unit * (20_000 // len(unit)))
    assert time.process_time() - start < 1


def test_nothing_that_judge_writes_holds_a_private_value(capsys):
    flags = ["--turns", "all", "--out", "run", "--junit", "run/junit.xml", "--json"]
    assert (
        main(["judge", "log.jsonl", *flags, "--redact-pattern", NAME, "--baseline", "log.jsonl"])
        == 0
    )
    printed = capsys.readouterr()
    assert_private(printed.out + printed.err)
    for file in Path("run").iterdir():
        assert_private(file.read_text(encoding="utf-8"))
    plain = list(interp.judge("log.jsonl", turns="all", judge=ScriptedJudge()))
    assert [json.loads(line)["faults"] for line in printed.out.splitlines()] == [
        list(v.faults) for v in plain
    ]
    assert "bo.reef" in plain[1].reasons[0]


def test_a_redacted_item_still_expects_what_its_request_says():
    assert main(["items", "log.jsonl", "--redact-pattern", NAME]) == 0
    assert_private(Path("items.jsonl").read_text())
    control = interp.load_items("items.jsonl")[0]
    (verdict,) = judge_replies([control], [called("send", **control.expected[0].arguments)])
    assert (verdict.correct, verdict.faults) == (True, ())


def test_one_pattern_hides_every_text_and_a_bad_one_is_named():
    summary = interp.judge("log.jsonl", judge=ScriptedJudge(), redact=["(?s).+"]).summary()
    assert all(
        summary.examples[0].texts[key].startswith("[redacted-") for key in ("asked", "reply")
    )
    with pytest.raises(InterpError, match="not a regular expression"):
        interp.judge("log.jsonl", redact=["(a"])
