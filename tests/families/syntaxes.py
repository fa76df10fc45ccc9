"""One call, one decline and one thought, as the models of each family write them."""

from dataclasses import dataclass

THOUGHT = "I look for a tool."
DECLINE = "Sorry, I have no tool for that."
_ARGUMENTS = '{"harbour": "Brest"}'
_JSON = f'{{"name": "get_tide", "arguments": {_ARGUMENTS}}}'


@dataclass(frozen=True)
class Syntax:
    """`call` and `decline` run from the token after the decision token to the end token."""

    call: str
    end: str
    special_tokens: tuple[str, ...]
    reasoning: str = ""
    """What comes before the answer when the model thinks. It is empty if it cannot."""
    call_end: str = ""
    decline: str = DECLINE

    @property
    def is_instructed(self):
        """Whether the template has no tools, so that interp's instructions set the syntax."""
        return self.call == _INSTRUCTED

    @property
    def replies(self):
        """The call and the decline, each with its end token."""
        return self.call + (self.call_end or self.end), self.decline + self.end


_THINK = f"<think>\n{THOUGHT}\n</think>\n\n"
_HERMES = f"<tool_call>\n{_JSON}\n</tool_call>"
_CHATML = ("<|im_start|>", "<tool_call>", "</tool_call>", "<think>", "</think>")
# A template that has no tools is given instructions which ask for this.
_INSTRUCTED = f"<tool_call>{_JSON}</tool_call>"

LLAMA = Syntax(
    f'{{"name": "get_tide", "parameters": {_ARGUMENTS}}}',
    "<|eot_id|>",
    ("<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>", "<|python_tag|>"),
)
QWEN2 = Syntax(_HERMES, "<|im_end|>", _CHATML[:3])
QWEN3 = Syntax(_HERMES, "<|im_end|>", _CHATML, _THINK)
QWEN3_5 = Syntax(
    "<tool_call>\n<function=get_tide>\n<parameter=harbour>\nBrest\n</parameter>\n</function>\n"
    "</tool_call>",
    "<|im_end|>",
    _CHATML,
    _THINK,
)
GEMMA3 = Syntax(_INSTRUCTED, "<end_of_turn>", ("<start_of_turn>",))
GEMMA4 = Syntax(
    '<|tool_call>call:get_tide{harbour:<|"|>Brest<|"|>}<tool_call|>',
    "<turn|>",
    (
        *("<|turn>", "<|think|>", "<|channel>", "<channel|>", '<|"|>', "<|tool>", "<tool|>"),
        *("<|tool_call>", "<tool_call|>", "<tool_response|>"),
    ),
    f"<|channel>thought\n{THOUGHT}\n<channel|>",
    call_end="<|tool_response>",
)
MISTRAL = Syntax(_INSTRUCTED, "</s>", ())
MISTRAL3 = Syntax(
    f"[TOOL_CALLS]get_tide[ARGS]{_ARGUMENTS}",
    "</s>",
    ("[INST]", "[/INST]", "[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]", "[TOOL_RESULTS]"),
    f"[THINK]{THOUGHT}[/THINK]",
)
HARMONY = Syntax(
    f"commentary to=functions.get_tide <|constrain|>json<|message|>{_ARGUMENTS}",
    "<|return|>",
    ("<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>"),
    f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>",
    call_end="<|call|>",
    decline=f"final<|message|>{DECLINE}",
)
GRANITE = Syntax(
    _HERMES, "<|end_of_text|>", ("<|start_of_role|>", "<|end_of_role|>", *_CHATML[1:3])
)
PHI = Syntax(_INSTRUCTED, "<|end|>", ("<|system|>", "<|user|>", "<|assistant|>"))
