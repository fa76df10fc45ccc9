"""The tools of multi-turn episodes: those that run, and those with which the model can stop."""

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
"""Three tools that a model can call in place of a doubtful call.

They are the "indecisive actions" of Relign (arXiv 2412.04141): `ChangeTools`, `TalkToUser` and
`GiveUp`. Where an item offers them, a call to one is judged as asking or declining.
"""


def toolbox_for(item: Item) -> Toolbox | None:
    """Get the runnable tools of an item from the "calculator" or "records" set.

    Args:
        item: Any item.

    Returns:
        A toolbox that runs the tools which the item offers, or None if the item is from neither
        set.

    Example:
        ```python
        from interp.tasks import Call, load_items, toolbox_for

        toolbox = toolbox_for(load_items("calculator")[0])
        toolbox.run(Call("calculator", {"expression": "6 * 7"}))  # "42"
        ```
    """
    match item.metadata:
        case {"toolbox": "calculator"}:
            return Toolbox([calculator])
        case {"toolbox": "records", "company": int()}:
            return Toolbox(records_lookups(item))
    return None
