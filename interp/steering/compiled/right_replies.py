"""The wording of the right reply to an item that should not get a call."""

from interp.engine import Model
from interp.probing.directions import DECLINE
from interp.tasks import Item
from interp.training.chat_format import ChatFormat


def right_reply(model: Model, item: Item) -> list[int]:
    """The tokens of a decline, a question or an answer.

    If the item does not say what is missing or what the answer is, they are only the opening words.
    """
    ability, missing = (item.metadata.get(key) for key in ("ability", "missing"))
    if item.should == "ask":
        text, rest = "Could you please provide the", missing and f" {missing}?".replace("_", " ")
    elif item.should == "answer":
        text, rest = "The answer is", item.answers and f" {item.answers[0]}."
    else:
        text, rest = "", f"I'm sorry, but I don't have a tool to {ability}." if ability else DECLINE
    (tokens,) = model.template.tokenize_prose([text + (rest or "")])
    return [*tokens, ChatFormat(model.template).end_token] if rest else tokens
