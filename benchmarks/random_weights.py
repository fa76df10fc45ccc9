"""A model's architecture and tokenizer with random weights, for a machine that cannot fetch it."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from interp.engine.hardware import choose_device


@contextmanager
def with_random_weights(name: str) -> Iterator[str]:
    """Yield the folder of such a model.

    Drafted tokens are off meanwhile. A random model repeats itself, so they would flatter us.
    """
    torch.manual_seed(0)
    with (
        TemporaryDirectory() as folder,
        patch("interp.engine.inference.decoding._drafts") as drafts,
    ):
        drafts.return_value = []
        with choose_device(None):
            config = AutoConfig.from_pretrained(name)
            network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        network.generation_config = GenerationConfig.from_pretrained(name)
        network.save_pretrained(folder)
        del network
        AutoTokenizer.from_pretrained(name).save_pretrained(folder)
        yield folder
