"""Sampling episodes from the model in training, and rewarding them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from interp.engine import Model
from interp.evaluation.episodes import play_episodes
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import gives_answer
from interp.tasks import Item, Message, toolbox_for
from interp.training.chat_format import ChatFormat
from interp.training.config import TrainConfig
from interp.training.rewards import OUTCOME, Reward
from interp.verdicts import parse_reply


@dataclass
class Rollout:
    """A sampled episode as one sequence of tokens, with its reward.

    Earlier turns keep the tokens that were sampled, even where the chat template would render
    those turns differently.
    """

    prompt: list[int]
    last_rendered: list[int]
    """The chat template's rendering of the conversation before the latest reply."""
    completion: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    """For each token of the completion, 1 if the model wrote it, and 0 if it was inserted."""
    reward: float = 0.0
    right: bool = False
    """Whether it ends with the task's answer."""
    calls: int = 0

    @classmethod
    def of(cls, prompt: list[int], reply: list[int]) -> Self:
        return cls(prompt, prompt, reply, [1] * len(reply))

    def extend(self, tokens: Sequence[int], *, sampled: bool) -> None:
        self.completion += tokens
        self.sampled += [int(sampled)] * len(tokens)


def roll_out(
    model: Model,
    items: Sequence[Item],
    config: TrainConfig,
    first_sample: int,
    reward: Reward = OUTCOME,
) -> list[Rollout]:
    """Sample one episode for each item. The random streams are numbered from `first_sample`."""
    chat_format = ChatFormat(model.template)
    rollouts = [Rollout(prompt, prompt) for prompt in model.encode(items)]

    def ask(conversations: Sequence[Item]) -> list[Message]:
        rows = [int(conversation.id) for conversation in conversations]
        for row, conversation in zip(rows, conversations, strict=True):
            if (rollout := rollouts[row]).completion:
                (rendered,) = model.encode([conversation])
                added = chat_format.between_turns(rollout.last_rendered, rendered)
                if rollout.completion[-1] != chat_format.call_end_token:
                    added = [chat_format.call_end_token, *added]
                rollout.extend(added, sampled=False)
                rollout.last_rendered = rendered
        replies = model.generate(
            [rollouts[row].prompt + rollouts[row].completion for row in rows],
            config.max_new_tokens,
            temperature=config.temperature,
            seed=config.seed,
            sample=[first_sample + row for row in rows],
        )
        for row, reply in zip(rows, replies, strict=True):
            rollouts[row].extend(chat_format.ended(reply), sampled=True)
        return [as_message(reply) for reply in replies]

    numbered = [replace(item, id=str(row)) for row, item in enumerate(items)]
    episodes = play_episodes(ask, numbered, list(map(toolbox_for, items)), turns=config.turns)
    episodes = [replace(episode, item=item) for episode, item in zip(episodes, items, strict=True)]
    rewards = reward.score(episodes, model.think)
    for rollout, episode, earned in zip(rollouts, episodes, rewards, strict=True):
        rollout.reward = earned
        item, said = episode.item, [turn.reply for turn in episode.turns]
        rollout.right = bool(item.answers) and gives_answer(item, said[-1])
        rollout.calls = sum(len(parse_reply(reply, item.tools).attempts) for reply in said)
    return rollouts
