"""Fetching a model's files by name, for a mirror of the Hub that cannot list them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from interp.storage import read_json

TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
PROCESSOR_TEMPLATE = "chat_template.json"
"""The file in which some multimodal checkpoints keep their only chat template."""

_CONFIGS = ("config.json", "adapter_config.json")
_INDEX = "model.safetensors.index.json"
_WEIGHTS = ("model.safetensors", _INDEX, "adapter_model.safetensors")
_OPTIONAL = (
    *TOKENIZER_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "chat_template.jinja",
    PROCESSOR_TEMPLATE,
    "generation_config.json",
)


def is_whole(folder: Path) -> bool:
    """Whether a snapshot has a configuration, every weight, a tokenizer and a chat template."""

    def has(names: Iterable[str]) -> bool:
        return any((folder / name).exists() for name in names)

    tokenizer_config = folder / "tokenizer_config.json"
    has_template = has(["chat_template.jinja", PROCESSOR_TEMPLATE]) or (
        tokenizer_config.exists() and "chat_template" in read_json(tokenizer_config)
    )
    has_shards = all(has([shard]) for shard in _shards(folder))
    return has_template and has_shards and all(map(has, (_CONFIGS, _WEIGHTS, TOKENIZER_FILES)))


def fetch_by_name(repository: str, revision: str | None) -> Path | None:
    """Download the files that `from_pretrained` asks for, and return the folder that holds them.

    The result is None if the repository has no configuration file.
    """

    def fetch(name: str) -> Path | None:
        with suppress(EntryNotFoundError, HfHubHTTPError):
            return Path(hf_hub_download(repository, name, revision=revision))
        return None

    if (config := _first(fetch, _CONFIGS)) is None:
        return None
    # The other files must come from the same commit.
    folder, revision = config.parent, config.parent.name
    _first(fetch, _WEIGHTS)
    for shard in _shards(folder):
        hf_hub_download(repository, shard, revision=revision)
    for name in _OPTIONAL:
        fetch(name)
    return folder


def _first(fetch: Callable[[str], Path | None], names: Iterable[str]) -> Path | None:
    return next(filter(None, map(fetch, names)), None)


def _shards(folder: Path) -> list[str]:
    index = folder / _INDEX
    return sorted(set(read_json(index)["weight_map"].values())) if index.exists() else []
