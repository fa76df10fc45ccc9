"""Raw completions: the prompt is rendered here, and the server only continues its text.

The server's chat template and its parser of calls are both bypassed, so the prompt is the one that
a local model gets, and no call is lost.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from interp.engine.checkpoints import quiet
from interp.engine.prompts import ChatTemplate
from interp.engine.prompts.reasoning import reply_opening
from interp.errors import InterpError, warn
from interp.evaluation.generation.served_replies import read_reply
from interp.evaluation.generation.servers import LLAMA_CPP, OLLAMA, Server
from interp.tasks import Item, Message
from interp.verdicts.client import ChatClient, Json, RequestFailure, Route

_SPARE_TOKEN = re.compile(r"(unused|reserved|special|dummy|placeholder).*\d", re.IGNORECASE)


def load_template(source: str | Path, think: bool | None) -> ChatTemplate:
    """Load the chat template of a folder, a Hub id or `id@revision`, without any weights."""
    folder = Path(source).expanduser()
    name, _, revision = (str(folder), "", "") if folder.is_dir() else str(source).partition("@")
    fix = "Name the Hub id or the folder of the model that is served."
    if not folder.is_dir() and (folder.exists() or name.startswith((".", "~", "/"))):
        raise InterpError(f"The tokenizer {source} is not a folder. {fix}")
    try:
        with quiet():
            tokenizer = AutoTokenizer.from_pretrained(
                name, revision=revision or None, trust_remote_code=False
            )
    # The tokenizers library raises plain exceptions for a damaged file.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InterpError(f"Cannot load the tokenizer {source}: {cause} {fix}") from error
    if not tokenizer.chat_template:
        warn(f"{source} has no chat template, so prompts are written as a plain dialogue.")
    return ChatTemplate(tokenizer).with_think(think)


class RawCompletions:
    """A way to ask a served model that uses the chat template of its tokenizer."""

    def __init__(self, template: ChatTemplate, client: ChatClient, server: Server) -> None:
        self.template = template
        self._client = client
        self._route = _OLLAMA_GENERATE if server is OLLAMA else _COMPLETIONS
        self._has_warned = False
        tokenizer = template.tokenizer
        # A server adds the first token itself wherever the tokenizer does.
        adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
        self._added_by_server = tokenizer.bos_token if adds_bos else ""
        self._fields: Json = {"stop": [tokenizer.eos_token]} if tokenizer.eos_token else {}
        if server is LLAMA_CPP:
            # It leaves other special tokens out of the text, and calls are marked with them.
            self._fields["preserved_tokens"] = _special_tokens(tokenizer)

    def ask(self, items: Sequence[Item], fields: Json) -> list[Message]:
        prompts = [self.template.render(item) for item in items]
        bodies = [
            {"prompt": prompt.removeprefix(self._added_by_server), **self._fields, **fields}
            for prompt in prompts
        ]
        replies = []
        for prompt, choice in zip(prompts, self._client.complete(bodies, self._route), strict=True):
            reply = read_reply(choice)
            if not isinstance(choice, RequestFailure) and "error" not in reply:
                self._check_prompt_length(prompt, choice["usage"])
                reply = {**reply, "content": reply_opening(prompt) + reply["content"]}
            replies.append(reply)
        return replies

    def _check_prompt_length(self, prompt: str, usage: Any) -> None:
        """Warn once if the server did not read the tokens that a local model would."""
        theirs = usage.get("prompt_tokens") if isinstance(usage, dict) else None
        if self._has_warned or not theirs:
            return
        if theirs != (ours := len(self.template.tokenize([prompt])[0])):
            self._has_warned = True
            warn(
                f"The server read {theirs} tokens in a prompt that has {ours}. Check that the "
                "tokenizer is that of the served model, and that the server's context is long "
                "enough. A difference of one is usually a start token that it adds or omits."
            )


def _special_tokens(tokenizer: Any) -> list[str]:
    return [token for token in tokenizer.get_added_vocab() if not _SPARE_TOKEN.search(token)]


def _choice(text: str, finish_reason: str | None, usage: Any) -> Json:
    message = {"role": "assistant", "content": text}
    return {"message": message, "finish_reason": finish_reason, "usage": usage}


def _read_completion(response: Json) -> Json:
    first = response["choices"][0]
    return _choice(first["text"], first.get("finish_reason"), response.get("usage"))


def _write_for_ollama(body: Json) -> Json:
    options = dict(body)
    request = {name: options.pop(name) for name in ("model", "prompt")}
    options["num_predict"] = options.pop("max_completion_tokens", options.pop("max_tokens", None))
    # With `think` it would split off the reasoning, and with `truncate` cut a long prompt unseen.
    switches = {"raw": True, "stream": False, "think": False, "truncate": False}
    return {**request, **switches, "options": options}


def _read_from_ollama(response: Json) -> Json:
    reason = response.get("done_reason") if response["done"] else "abort"
    usage = {"prompt_tokens": response.get("prompt_eval_count")}
    return _choice(response["response"], reason, usage)


_COMPLETIONS = Route("completions", _read_completion)
# Ollama's /v1/completions wraps the prompt in a chat template of its own.
_OLLAMA_GENERATE = Route("../api/generate", _read_from_ollama, _write_for_ollama)
