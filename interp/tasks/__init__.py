"""The tasks that are put to a model: items, the built-in sets, file readers and runnable tools."""

from interp.tasks.answers import answer_f1, score_answer
from interp.tasks.builtin.environments import INDECISIVE_TOOLS, toolbox_for
from interp.tasks.item import Call, Item, Message, Split, Tool
from interp.tasks.loading import load_items
from interp.tasks.readers.logs import Conversation, read_conversations
from interp.tasks.readers.messages import to_reply
from interp.tasks.toolbox import Toolbox

__all__ = [
    "INDECISIVE_TOOLS",
    "Call",
    "Conversation",
    "Item",
    "Message",
    "Split",
    "Tool",
    "Toolbox",
    "answer_f1",
    "load_items",
    "read_conversations",
    "score_answer",
    "to_reply",
    "toolbox_for",
]
