"""The results file of tau-bench, with one episode to a record."""

from interp.tasks.readers.coerce import as_list, as_object, from_json, without
from interp.tasks.readers.formats.format import ID_IN_FILE, Fields, Format, up_to_last_reply

# The benchmark's own margin for a full reward.
_FULL_REWARD = 1 - 1e-6
_RESULT_PREFIX = "API output: "


def _record(episode: Fields) -> Fields | None:
    if "traj" not in episode or "messages" in episode:
        return None
    turns = [_turn(as_object(turn, "a message")) for turn in as_list(episode["traj"], '"traj"')]
    # An episode ends with the customer's goodbye or with a tool's result, which get no reply.
    # Its "info" holds the right answer, which is no part of the conversation.
    fields = without(episode, "traj", "info") | {"messages": up_to_last_reply(turns)}
    if "task_id" in episode:
        fields.setdefault("group", f"task-{episode['task_id']}")
    if "task_id" in episode and "trial" in episode:
        fields[ID_IN_FILE] = f"{episode['task_id']}/{episode['trial']}"
    if isinstance(reward := from_json(episode.get("reward")), int | float):
        fields["succeeded"] = reward >= _FULL_REWARD
    return fields


def _turn(turn: Fields) -> Fields:
    """Mark failed results, and convert the turns of the agents that write their calls as text."""
    role, text = turn.get("role"), turn.get("content")
    if not isinstance(text, str):
        return turn
    if role == "user" and text.startswith(_RESULT_PREFIX):
        return _turn({"role": "tool", "content": text.removeprefix(_RESULT_PREFIX)})
    if role == "tool" and text.startswith(("Error:", "Unknown action")):
        return turn | {"is_error": True}
    thought, marker, written = text.rpartition("Action:")
    action = from_json(written) if marker and role == "assistant" else None
    if not isinstance(action, dict) or turn.get("tool_calls"):
        return turn
    reasoned = turn | {"reasoning_content": thought.removeprefix("Thought:").strip()}
    if action.get("name") == "respond" and isinstance(action.get("arguments"), dict):
        return reasoned | {"content": action["arguments"].get("content")}
    return reasoned | {"content": "", "tool_calls": [action]}


FORMAT = Format(record=_record)
