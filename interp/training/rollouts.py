"""Sampling episodes from the model in training, and rewarding them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from interp.engine import Model
from interp.evaluation.episodes import play_episodes
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import gives_answer
from interp.evaluation.metrics.reward import episode_reward
from interp.tasks import Item, Message, toolbox_for
from interp.training.chat_format import ChatFormat
from interp.training.config import TrainConfig
from interp.verdicts import parse_reply


@dataclass
class Rollout:
    """One stream of tokens. Earlier turns stay as sampled, where a template would rewrite them."""

    prompt: list[int]
    last_rendered: list[int]
    completion: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    """1 for the model's own tokens of the completion, 0 for tool results."""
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
    model: Model, items: Sequence[Item], settings: TrainConfig, first_sample: int
) -> list[Rollout]:
    dialect = ChatFormat(model.template)
    rollouts = [Rollout(prompt, prompt) for prompt in model.encode(items)]

    def ask(conversations: Sequence[Item]) -> list[Message]:
        rows = [int(conversation.id) for conversation in conversations]
        for row, conversation in zip(rows, conversations, strict=True):
            if (rollout := rollouts[row]).completion:
                (rendered,) = model.encode([conversation])
                added = dialect.between_turns(rollout.last_rendered, rendered)
                if rollout.completion[-1] != dialect.end_token:
                    added = [dialect.end_token, *added]
                rollout.extend(added, sampled=False)
                rollout.last_rendered = rendered
        replies = model.generate(
            [rollouts[row].prompt + rollouts[row].completion for row in rows],
            settings.max_new_tokens,
            temperature=settings.temperature,
            seed=settings.seed,
            sample=[first_sample + row for row in rows],
        )
        for row, reply in zip(rows, replies, strict=True):
            rollouts[row].extend(dialect.ended(reply), sampled=True)
        return [as_message(reply) for reply in replies]

    numbered = [replace(item, id=str(row)) for row, item in enumerate(items)]
    episodes = play_episodes(ask, numbered, list(map(toolbox_for, items)), turns=settings.turns)
    for rollout, episode in zip(rollouts, episodes, strict=True):
        rollout.reward = episode_reward(episode, think=model.think)
        item, said = episode.item, [turn.reply for turn in episode.turns]
        rollout.right = bool(item.answers) and gives_answer(item, said[-1])
        rollout.calls = sum(len(parse_reply(reply, item.tools).attempts) for reply in said)
    return rollouts
