"""What decides when an edit applies during a reply: a window of tokens, and a gate."""

from dataclasses import dataclass

from torch import Tensor

from interp.engine.hooks.edits.arguments import as_layer, as_tensor, set_fields
from interp.engine.types import Tokens


@dataclass(frozen=True, kw_only=True, eq=False)
class Gate:
    """A linear probe that decides, for each prompt, whether an `Edit` is applied.

    It reads resid_post at the decision token (see `Window`), and fires if `activation @ weight +
    bias > 0`.

    Attributes:
        layer: The block whose output the probe reads. A negative index counts from the end.
        weight: The probe's weights, of shape [d_model].
        bias: The probe's bias.

    Example:
        ```python
        gate = Gate(layer=8, weight=probe_weight, bias=-0.5)
        edit = Edit(layer=12, vector=direction, window=Window(), gate=gate)
        ```
    """

    layer: int
    weight: Tensor
    bias: float

    def __post_init__(self) -> None:
        set_fields(self, layer=as_layer(self.layer), weight=as_tensor(self.weight, "weight"))


@dataclass(frozen=True)
class Window:
    """The tokens at which an `Edit` is applied: the decision token and some that follow it.

    The decision token is the one that predicts the first token of the answer. It is the last token
    of the prompt or, for a model that thinks, the last of the tokens that close the reasoning.

    Attributes:
        tokens: The length of the window, or None for the rest of the reply.
        endings: The sequences of token ids that close the reasoning. Without any, the decision
            token is the last token of the prompt. Other endings open the window elsewhere.
            `ChoicePoint.window` gives one that opens inside the reasoning, where the model makes
            its choice.

    Example:
        ```python
        edit = Edit(layer=12, vector=direction, window=Window(tokens=3))
        ```
    """

    tokens: int | None = 3
    endings: tuple[tuple[int, ...], ...] = ()

    def decision(self, tokens: Tokens, prompt_length: int) -> int | None:
        """The index of the decision token in `tokens`, or None if it has not come yet."""
        if self.opens_after(tokens, prompt_length):
            return prompt_length - 1
        # An ending may not begin in the prompt: a Harmony prompt ends with most of one.
        reply = tokens[prompt_length:]
        stops = (stop for stop in range(1, len(reply) + 1) if self.opens_after(reply, stop))
        return next((prompt_length + stop - 1 for stop in stops), None)

    def opens_after(self, tokens: Tokens, stop: int) -> bool:
        """Whether `tokens[:stop]` ends in one of `endings`. Without endings it always does."""
        ends = (tuple(tokens[max(stop - len(end), 0) : stop]) == end for end in self.endings)
        return not self.endings or any(ends)
