"""The serving engines that need requests of their own, and how to tell which one is running."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from interp.verdicts.client import ChatClient, Json, reasoning_effort


@dataclass(frozen=True)
class Server:
    """What one serving engine needs in a request, and what it may do to a reply."""

    name: str | None = None
    """None stands for any server that is not recognised. It is sent only OpenAI's fields."""
    plain_sampling: Mapping[str, Any] = field(default_factory=dict)
    """Fields that turn off the penalties and cut-offs which the server would apply unasked."""
    raw_fields: Mapping[str, Any] = field(default_factory=dict)
    """Fields that make a raw completion give the text exactly as the model wrote it."""
    drops_calls: bool = False
    """Whether its chat API removes a call to a tool that was not offered."""

    def think_option(self, think: bool | None) -> Json:
        """The fields of a chat request that turn thinking on or off."""
        if think is None:
            return {}
        if self is OLLAMA:
            return reasoning_effort(think)
        return {"chat_template_kwargs": {"enable_thinking": think}}


# vLLM and SGLang take any of these that a request omits from the checkpoint's generation config.
_PLAIN = {"repetition_penalty": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0}

VLLM = Server(
    "vLLM", _PLAIN, {"skip_special_tokens": False, "spaces_between_special_tokens": False}
)
SGLANG = Server("SGLang", _PLAIN, {"skip_special_tokens": False}, drops_calls=True)
LLAMA_CPP = Server("llama.cpp", {"repeat_penalty": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0})
# Ollama reads sampling options only in its own API, which raw completions use.
OLLAMA = Server("Ollama", raw_fields=LLAMA_CPP.plain_sampling, drops_calls=True)

_BY_OWNER = {"vllm": VLLM, "sglang": SGLANG, "llamacpp": LLAMA_CPP}


def identify_server(client: ChatClient) -> Server:
    """Tell the engine from the owner that it gives its models, or from its front page."""
    owner = re.search(r'"owned_by"\s*:\s*"([^"]*)"', client.look_up("models"))
    if owner is None:
        return Server()
    if owner[1] in _BY_OWNER:
        return _BY_OWNER[owner[1]]
    return OLLAMA if client.look_up("../").startswith("Ollama is running") else Server()
