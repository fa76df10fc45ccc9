"""Replacing personal data and secrets in what reports and items copy from a log.

A value gets the same stand-in wherever it occurs, so that a call still matches the request that it
came from. Stand-ins are numbered in order of appearance, and say nothing about the value.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import regex

from interp.errors import InterpError
from interp.tasks import Call, Item, Message, Tool
from interp.verdicts import Verdict

_SECRET_NAME = r"(?i:password|passwd|secret|api[ _-]?key|(?:access|auth|refresh)[ _-]?token)"
_SECRET_KEY = regex.compile(rf"{_SECRET_NAME}$|^(?i:token)$")
_PRIVATE = regex.compile(
    rf"""
    (?P<kept>\\[nrt])  # an escape in JSON text, whose letter is no part of the next word
    | (?:{_SECRET_NAME}\\?["']?[ ]?[:=][ ]?\\?["']? | {_SECRET_NAME}[ ]is[ ](?=\S{{0,40}}\d))
      \K(?P<secret>[^\s"'\\,&}}]*[^\s"'\\,&}}.])
    | (?P<secret>-----BEGIN[ A-Z]+PRIVATE[ ]KEY-----(?s:.*?)(?:-----END[ A-Z]+-----|\Z))
    | (?:(?<!\w)|(?<=\\[nrt]))(?:
        (?P<email>[\w.%+-]{{1,64}}@[\w-]+(?:\.[\w-]+)*)
        | Bearer[ ]\K(?P<secret>[\w.~+/=-]{{16,}})
        | (?P<secret>
            (?:sk-|[srp]k_(?:live|test)_|gh[opsu]_|github_pat_|glpat-|xox[abps]-|hf_|AKIA|AIza|eyJ)
            [\w-]{{16,}}(?:\.[\w-]{{8,}})*
        )
        | (?P<iban>[A-Z]{{2}}\d\d(?:[ ]?[A-Z\d]{{4}}){{3,7}}(?:[ ]?\d{{1,3}})?\b)
        | (?P<address>\d{{1,3}}(?:\.\d{{1,3}}){{3}}\b)
        | (?P<kept>(?:\d{{4}}-\d\d-\d\d | \d\d?[.-]\d\d?[.-]\d{{4}} | \d+\.\d+)(?![.-]?\d))
    )
    | (?<!\d)(?P<number>\d(?:\)?[ .-]?\(?\d){{8,}})
    """,
    regex.VERBOSE,
)
_CUT_WORD = regex.compile(r"""(?:[\d ()+.-]*\d[ ()+.-]*|[^\s"]+)\.\.\.""")
_NATIONAL_DIGITS, _INTERNATIONAL_DIGITS = 10, 13
_STRUCTURE = ("role", "finish_reason", "tool_call_id", "tool_calls")
_SCHEMA_TEXTS = ("description", "enum", "const", "default", "examples")


class Redactor:
    """Replaces e-mail and IP addresses, long numbers, keys, and the matches of given patterns."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = list(map(_compiled, patterns))
        self._numbers: dict[str, dict[bytes, int]] = defaultdict(dict)

    @classmethod
    def of(cls, redact: bool | Iterable[str] | None) -> Self | None:
        """Make the redactor that `redact=` asks for, if it asks for one."""
        if not redact:
            return None
        return cls([] if redact is True else [redact] if isinstance(redact, str) else redact)

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(lambda match: match[0] and self._label("redacted", match[0]), text)
        return _PRIVATE.sub(self._stand_in, text)

    def verdict(self, verdict: Verdict) -> Verdict:
        # A reason cuts a long quotation short, and no pattern would know what is left of a value.
        reasons = (self.text(_CUT_WORD.sub("...", reason)) for reason in verdict.reasons)
        return replace(
            verdict,
            id=self.text(verdict.id),
            calls=tuple(map(self._call, verdict.calls)),
            reasons=tuple(reasons),
        )

    def item(self, item: Item) -> Item:
        """Redact an item's id, conversation, tools and labels. Its metadata is not changed."""
        return replace(
            item,
            id=self.text(item.id),
            messages=tuple(map(self.message, item.messages)),
            tools=item.tools and tuple(map(self._tool, item.tools)),
            expected=tuple(map(self._call, item.expected)),
            answers=tuple(map(self.text, item.answers)),
        )

    def message(self, message: Message) -> Message:
        def call(listed: dict[str, Any]) -> dict[str, Any]:
            function = listed["function"]
            arguments = self._value(function["arguments"])
            return {**listed, "function": {**function, "arguments": arguments}}

        # The name on a result is the tool's, but on any other message it may be a person's.
        kept = (*_STRUCTURE, "name") if message["role"] == "tool" else _STRUCTURE
        redacted = {k: v if k in kept else self._value(v) for k, v in message.items()}
        calls = list(map(call, message.get("tool_calls") or ()))
        return {**redacted, "tool_calls": calls} if calls else redacted

    def _call(self, call: Call) -> Call:
        return Call(call.name, self._value(call.arguments), self._value(call.alternatives))

    def _tool(self, tool: Tool) -> Tool:
        return Tool(tool.name, self.text(tool.description), self._schema(tool.parameters))

    def _schema(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self._schema, schema))
        if not isinstance(schema, dict):
            return schema
        return {
            key: self._value(inner)
            if key in _SCHEMA_TEXTS and not isinstance(inner, dict)
            else self._schema(inner)
            for key, inner in schema.items()
        }

    def _value(self, value: Any, key: str = "") -> Any:
        """Redact JSON-like data, which is the value of `key`."""
        if isinstance(value, dict):
            return {
                _PRIVATE.sub(self._stand_in, str(name)): self._value(inner, str(name))
                for name, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._value(inner, key) for inner in value]
        if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
            return value
        if _SECRET_KEY.search(key):
            return self._label("secret", str(value))
        redacted = self.text(str(value))
        if redacted == str(value):
            return value
        return int(redacted) if isinstance(value, int) and redacted.isdecimal() else redacted

    def _stand_in(self, match: "regex.Match[str]") -> str:
        kind, value = str(match.lastgroup), match[0]
        if kind == "kept":
            return value
        if kind == "email":
            return f"user{self._number(kind, value.lower())}@example.com"
        if kind != "number":
            return self._label(kind, value.replace(" ", ""))
        digits = regex.sub(r"\D", "", value)
        # A telephone number is the same number with or without the code of its country.
        national = digits[-_NATIONAL_DIGITS:] if len(digits) <= _INTERNATIONAL_DIGITS else digits
        number = self._number(kind, national)
        # The stand-in keeps the layout of the number, which the tool's schema may prescribe.
        others = iter(f"{number:07}".rjust(len(digits), "5"))
        return regex.sub(r"\d", lambda _: next(others), value)

    def _label(self, kind: str, value: str) -> str:
        return f"[{kind}-{self._number(kind, value)}]"

    def _number(self, kind: str, value: str) -> int:
        numbers = self._numbers[kind]
        digest = hashlib.blake2b(value.encode(errors="replace"), digest_size=8).digest()
        return numbers.setdefault(digest, len(numbers) + 1)


def _compiled(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern)
    except (regex.error, TypeError) as error:
        raise InterpError(
            f"Cannot redact {pattern!r:.60}, which is not a regular expression ({error}). Put a "
            "backslash before each character that is meant as it stands."
        ) from error
