"""Regular expressions for the tags and special tokens of every supported format."""

import re

from interp.verdicts.parsing.span import NAME, BrokenCall, Span, quoted_name

BAR = "[|\uff5c]"  # DeepSeek writes a full-width bar, and a low block in place of a space.
GAP = "[_\u2581 ]"
PREFIX = rf"(?:{BAR}DSML{BAR} ?|[a-z]{{1,16}}:)?"

_CALL_TAG = r"(?i:(?:tool|function)[_\- ]?calls?|tool_use|tool_code|tool_request)"
_CALL_NAME = rf"(?:{PREFIX}{_CALL_TAG}|{BAR}DSML{BAR} ?calls)"
_RESPONSE_TAG = r"(?i:(?:tool|function)[_\- ]?(?:response|result|output)s?|observation)"
_THINK_TAG = r"(?:seed:)?(?:think|thinking|reasoning)"

THINK_OPEN = rf"(?<!`)<{_THINK_TAG}>|\[THINK\]|<\|channel>(?:thought)?"
THINK_CLOSE = rf"</{_THINK_TAG}>(?!`(?!`))|\[/THINK\]|<channel\|>"

CALL_OPEN = (
    rf"(?<!`)<{_CALL_NAME}\b(?!\|>)>?|\[TOOL_CALLS\]|```tool_(?:calls?|code)\b"
    r"|(?<!`)(?:<\|tool_call>|<start_function_call>)"
    rf"|<{BAR}(?:python_tag|python_start|tool_call|START_ACTION"
    rf"|tool{GAP}calls?{GAP}(?:section_)?(?:begin|start)){BAR}>"
)
FUNCTION_OPEN = rf"<function=|<{PREFIX}(?:function|invoke|tool) name="
CALL_CLOSE = (
    rf"(?<!`)</{_CALL_NAME}>|<{BAR}(?:python_end|/tool_call|END_ACTION"
    rf"|tool{GAP}calls?{GAP}(?:section_)?end){BAR}>"
    r"|(?<!`)(?:<tool_call\|>|<end_function_call>)"
)

RESPONSE_OPEN = (
    rf"<{_RESPONSE_TAG}>|\[TOOL_RESULTS\]|```tool_outputs?\b"
    rf"|<{BAR}tool{GAP}outputs?{GAP}begin{BAR}>|<\|tool_response>|<start_function_response>"
)
RESPONSE_CLOSE = (
    rf"</{_RESPONSE_TAG}>|\[/TOOL_RESULTS\]|<{BAR}tool{GAP}outputs?{GAP}end{BAR}>"
    r"|<tool_response\|>|<end_function_response>"
)

HARMONY_HEADER = rf"<\|start\|>|<\|channel\|>|\A[ ]?to={NAME}(?=[ ]?<\|)"
SPECIAL_TOKEN = (
    rf"<{BAR}[\w\u2581]{{1,40}}{BAR}>|</s>|<end_of_turn>|<eos>|<pad>|<turn\|>|<\|turn>(?:model)?"
)

OPENER = re.compile(f"{CALL_OPEN}|{FUNCTION_OPEN}")
BOUNDARY = re.compile(
    rf"(?P<close>{CALL_CLOSE}|</function>|<\|call\|>)"
    rf"|{CALL_OPEN}|{FUNCTION_OPEN}|{THINK_CLOSE}|{RESPONSE_OPEN}|{HARMONY_HEADER}"
)


def broken_span(text: str, start: int, resume: int, name: str | None = None) -> Span:
    """Make a span for a broken call, which runs from `start` to the first tag after `resume`."""
    boundary = BOUNDARY.search(text, resume)
    if boundary is None:
        end = len(text)
    else:
        end = boundary.end() if boundary["close"] else boundary.start()
    raw = text[start:end].strip()
    return Span(end, (BrokenCall(raw, name or quoted_name(raw), open_ended=boundary is None),))
