"""A tiny random model, short items, and a judge whose labels follow the reply's text."""

import zlib
from dataclasses import replace

from interp import Tool, load_items, load_model
from tests.engine.tiny import tiny_model


def short_items(tools=24):
    def shorten(item):
        message = {"role": "user", "content": item.query[:24]}
        offered = tuple(Tool(tool.name[:10], parameters={}) for tool in item.tools)
        return replace(item, messages=(message,), tools=offered)

    return list(map(shorten, load_items("simpletoolhallu", tools=tools)))


def loaded_tiny(architecture="llama", change=None, **options):
    network, tokenizer = tiny_model(architecture)
    if change:
        change(network)
    return load_model(network, tokenizer, **options)


class CoinJudge:
    name = "coin"

    def __call__(self, replies):
        flips = [zlib.crc32(reply.item.id.encode()) % 2 for reply in replies]
        return ["invented_result" if flip else "decline" for flip in flips]
