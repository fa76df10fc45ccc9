"""Writing an Ollama Modelfile that renders tools and calls as the model's chat template does.

Ollama does not run a GGUF's Jinja template, and offers tools only to a model with a Go template. To
make one, this module renders conversations of marker words with the Jinja template, and copies the
text that appears between the markers.
"""

import json
import re
from collections.abc import Sequence

from interp.engine.prompts import ChatTemplate
from interp.errors import InterpError
from interp.tasks import Item, Message, Tool

_MARK = re.compile(r'\{"xqzkey": "xqzvalue"\}|xqz(?:text|name)')
_TOOLS = tuple(
    Tool(name, "A tool.", {"type": "object", "properties": {}, "required": []})
    for name in ("xqzfirst", "xqzsecond")
)
_SYSTEM: Message = {"role": "system", "content": "xqzsystem"}
_USER, _REPLY, _RESULT = ({"role": r, "content": "xqztext"} for r in ("user", "assistant", "tool"))
_CALL = {"function": {"name": "xqzname", "arguments": {"xqzkey": "xqzvalue"}}}

# Ollama's own JSON has no spaces, and a gate would read such a prompt differently.
_LIST = "[{{ range $n, $one := %s }}{{ if $n }}, {{ end }}{{ json $one }}{{ end }}]"
_FUNCTION = (
    '{"name": {{ json .Function.Name }}, "description": {{ json .Function.Description }}, '
    '"parameters": {"type": "object", "properties": { {{- $comma := "" }}'
    "{{ range $name, $schema := .Function.Parameters.Properties }}"
    '{{ $comma }}{{ $comma = ", " }}{{ json $name }}: {"type": {{ json $schema.Type }}'
    '{{ if $schema.Items }}, "items": {{ json $schema.Items }}{{ end }}'
    '{{ if $schema.Enum }}, "enum": ' + _LIST % "$schema.Enum" + "{{ end }}"
    '{{ if $schema.Description }}, "description": {{ json $schema.Description }}{{ end }}}'
    '{{ end }}}, "required": ' + _LIST % ".Function.Parameters.Required" + "}}"
)
_ARGUMENTS = (
    '{{ "{" }}{{ $comma := "" }}{{ range $name, $value := .Function.Arguments }}'
    '{{ $comma }}{{ $comma = ", " }}{{ json $name }}: {{ json $value }}{{ end }}}'
)


def modelfile(template: str, model: str, adapter: str | None = None) -> str:
    lines = [f"FROM {model}", *([f"ADAPTER {adapter}"] if adapter else [])]
    # Ollama's default penalty on repeats would change the calls that copy from the prompt.
    return "\n".join([*lines, f'TEMPLATE """{template}"""', "PARAMETER repeat_penalty 1", ""])


def ollama_template(template: ChatTemplate) -> str | None:
    """Translate a chat template into Ollama's Go template language.

    It returns None if the template is more than fixed text around tools and calls in JSON.
    """
    try:
        return _translate(template)
    except (InterpError, ValueError):
        return None


def _translate(template: ChatTemplate) -> str | None:
    def pieces(messages: Sequence[Message], tools: Sequence[Tool] = _TOOLS) -> list[str]:
        text = template.render(Item(id="marked", messages=tuple(messages), tools=tuple(tools)))
        return _MARK.split(text.removeprefix(template.tokenizer.bos_token or ""))

    def calls(count: int) -> Message:
        return {"role": "assistant", "content": "", "tool_calls": [_CALL] * count}

    head, user_end = pieces([_USER])
    turns = [_USER, _REPLY, _USER, calls(2), _RESULT, _RESULT, _REPLY, _USER, calls(1), _RESULT]
    start, user_reply, reply_user, user_call, within, call_call, *rest = pieces(turns)
    _, call_result, result_result, result_reply, _, _, _, _, result_end = rest
    heads = [pieces([*s, _USER], t)[0] for t in (_TOOLS, ()) for s in ([_SYSTEM], [])]
    if start != head or not user_call.startswith(user_reply) or '"""' in "".join(heads):
        return None

    def after_result(then: str, otherwise: str) -> str:
        return _either('eq $last "tool"', _text(then), _text(otherwise))

    with_tools = _either(".System", *(_with_tools(text) for text in heads[:2]))
    call = (
        f"{{{{ if $n }}}}{_text(call_call)}{{{{ end }}}}"
        f"{{{{ .Function.Name }}}}{_text(within)}{_ARGUMENTS}"
    )
    by_role = {
        "user": "{{ if $last }}" + _text(reply_user) + "{{ end }}{{ .Content }}",
        "assistant": after_result(result_reply, user_reply)
        + "{{ .Content }}{{ if .ToolCalls }}"
        + _text(user_call.removeprefix(user_reply))
        + "{{ range $n, $call := .ToolCalls }}" + call + "{{ end }}{{ end }}",
        "tool": after_result(result_result, call_result) + "{{ .Content }}",
    }  # fmt: skip
    messages = "".join(
        _either(f'eq .Role "{role}"', body + "{{ $last = .Role }}", "")
        for role, body in by_role.items()
    )
    return (
        _either(".Tools", with_tools, _either(".System", *map(_text, heads[2:])))
        + '{{ $last := "" }}{{ range .Messages }}' + messages + "{{ end }}"
        + after_result(result_end, user_end)
    )  # fmt: skip


def _with_tools(head: str) -> str:
    """Replace the two marker tools in `head` with a loop, in OpenAI's wrapper or without it."""
    wrapped = json.dumps(_TOOLS[0].to_json()) in head
    first, second = (
        json.dumps(t.to_json() if wrapped else t.to_json()["function"]) for t in _TOOLS
    )
    before, rest = head.split(first)
    between, after = rest.split(second)
    tool = '{"type": "function", "function": ' + _FUNCTION + "}" if wrapped else _FUNCTION
    listed = "{{ range $at, $tool := .Tools }}{{ if $at }}" + _text(between) + "{{ end }}" + tool
    return _text(before) + listed + "{{ end }}" + _text(after)


def _either(condition: str, then: str, otherwise: str) -> str:
    return "{{ if " + condition + " }}" + then + "{{ else }}" + otherwise + "{{ end }}"


def _text(literal: str) -> str:
    escaped = re.sub(r"\{(?=\{|\Z)", '{{ "{" }}', literal)
    return escaped.replace(_SYSTEM["content"], "{{ $.System }}")
