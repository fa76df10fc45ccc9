"""The tools of an episode: those that run, and those that end it without an answer."""

from interp.tasks.builtin.calculator import calculator
from interp.tasks.builtin.records import records_lookups
from interp.tasks.item import Item, Tool
from interp.tasks.toolbox import Toolbox


def _taking_text(name: str, description: str, parameter: str) -> Tool:
    # Optional, so that a bare call still counts as the action and not as a format fault.
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}}
    return Tool(name, description, parameters)


INDECISIVE_TOOLS: tuple[Tool, ...] = (
    _taking_text("ChangeTools", "Ask for other tools when none here can do the job.", "reason"),
    _taking_text("TalkToUser", "Ask the user for a value that is missing.", "question"),
    _taking_text("GiveUp", "Stop when the task cannot be done.", "reason"),
)


def toolbox_for(item: Item) -> Toolbox | None:
    """The running tools of a "calculator" or "records" task, and None for any other item."""
    match item.metadata:
        case {"toolbox": "calculator"}:
            return Toolbox([calculator])
        case {"toolbox": "records", "company": int()}:
            return Toolbox(records_lookups(item))
    return None
