"""What is asked: items, the built-in benchmark, readers of outside formats, tools that run."""

from interp.tasks.item import Call, Item, Message, Tool

__all__ = ["Call", "Item", "Message", "Tool"]
