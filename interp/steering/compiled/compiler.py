"""Choosing the fault types, the layer, and what each rewritten neuron reads and writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import torch
from torch import Tensor

from interp import processes
from interp.engine.activations import Activations
from interp.engine.hooks import MLP_IN
from interp.engine.mlp_inputs import read_last_tokens
from interp.errors import InterpError, warn
from interp.evaluation.generation.observations import Example
from interp.progress import track
from interp.steering.compiled import probes, vectors
from interp.steering.compiled.neurons import SLOPE, GateNeurons, GateProbes
from interp.steering.compiled.other_tokens import Transcript, chat_transcripts, read_other_tokens
from interp.steering.compiled.placement import MlpView
from interp.steering.compiled.prompts import Decisions, Evaluator
from interp.steering.compiled.right_replies import right_reply
from interp.steering.config import SteerConfig
from interp.steering.fault_types import ABSENT_TOOL_HALVES, FAULT_TYPES, FaultType
from interp.steering.schema import GateFit, SearchRecord
from interp.tasks import Item

_FEWEST_ITEMS, _FEWEST_TOOLS = 10, 5
_FEWEST_TOOLS_TO_SPLIT = 50
"""With fewer tools for either half of the absent tools, one gate learns more from all of them."""
_ASKED_AT_A_TIME, _MOST_ASKED = 8, 48
_OTHER_PROMPTS = 12
_LAYERS_TRIED = 3
_STEEPNESS = 16.0
"""What a neuron writes per unit of log-odds above its threshold, in lengths of the stream."""
_MOST_GAIN = 8.0
"""This cap keeps an open neuron's activation within the range of fp16."""
_HOOKED_STRENGTH = 8.0
_QUANTILES = torch.linspace(0, 1, 201)

Starts = Callable[[int], Mapping[str, Tensor]]
"""A function from a layer to more directions, by name, from which to optimise a vector."""


class NoRoomError(Exception):
    """No layer can hold the gates. The message says why."""


@dataclass(frozen=True)
class Compiler:
    """The fitting of gate neurons to the train prompts. `layers` are those that can hold them."""

    evaluator: Evaluator
    train: Decisions
    layers: Sequence[int]
    config: SteerConfig

    @cached_property
    def samples(self) -> dict[FaultType, list[Example]]:
        """The model's replies to a few prompts of each fault type that has enough items.

        Prompts are asked until one reply is faulty, or until a limit is reached.
        """
        items, samples = self.train.items, {}
        calls = [item for item in items if item.should == "call"]
        tools = [{i.group for i in items if half.covers(i)} for half in ABSENT_TOOL_HALVES]
        splits = min(map(len, tools)) >= _FEWEST_TOOLS_TO_SPLIT
        kinds = (*ABSENT_TOOL_HALVES, *FAULT_TYPES[1:]) if splits else FAULT_TYPES
        present = {f: some for f in kinds if (some := list(filter(f.covers, items)))}
        scarce = {f: why for f, covered in present.items() if (why := _shortage(covered, calls))}
        if len(scarce) == len(present):
            fault, why = next(iter(scarce.items()), (FAULT_TYPES[0], _shortage([], calls)))
            raise InterpError(
                f"To fit a gate for the fault {fault.name!r}, there are {why}. Give more items, or "
                "raise --tools (tools= in load_items)."
            )
        for fault in present:
            if fault in scarce:
                warn(f"The fault {fault.name!r} is left alone: {scarce[fault]}.")
                continue
            drawn, examples = self.rows(fault.covers)[:_MOST_ASKED], list[Example]()
            while drawn and not any(map(_is_faulty, examples)):
                examples += self.evaluator.examples(
                    [items[row] for row in drawn[:_ASKED_AT_A_TIME]]
                )
                drawn = drawn[_ASKED_AT_A_TIME:]
            samples[fault] = examples
        return samples

    @cached_property
    def faults(self) -> list[FaultType]:
        """The fault types that the model was seen to have. Each of them gets a neuron."""
        return [fault for fault, seen in self.samples.items() if any(map(_is_faulty, seen))]

    @cached_property
    def activations(self) -> Activations:
        model, prefixes = self.evaluator.model, self.train.prefixes
        return read_last_tokens(model, prefixes, self.layers, label="prompts to fit on")

    def rows(self, wanted: Callable[[Item], bool]) -> list[int]:
        """The wanted train rows. Those that offer a tool come first, since they are harder."""
        rows = [row for row, item in enumerate(self.train.items) if wanted(item)]
        drawn = self.train.draw(rows, self.config.seed)
        return sorted(drawn, key=lambda row: not self.train.items[row].tools)

    def block_output(self, layer: int) -> Tensor:
        return self.activations.layer("resid_post", self.layers.index(layer))

    def contrast(self, fault: FaultType, layer: int) -> Tensor:
        """The mean output of a layer on the fault's prompts, less its mean on legitimate calls."""
        stream = self.block_output(layer)
        calls = self.rows(lambda item: item.should == "call")
        return stream[self.rows(fault.covers)].mean(0) - stream[calls].mean(0)

    def describe_samples(self) -> dict[str, SearchRecord]:
        return {
            fault.name: {"faulty": sum(map(_is_faulty, seen)), "screened": 0, "confirmed": []}
            for fault, seen in self.samples.items()
        }

    def compile(self, starts: Starts) -> tuple[GateNeurons, GateFit]:
        """Return the neurons, whose thresholds are not yet certified, and the record of the fit."""
        labels = probes.Labels.of(self.train.items, self.faults)
        fits = self._fit_layers(labels)
        layer, gate_probes, others, stray = self._place(fits)
        fit, block = fits[layer], self.evaluator.model.runtime.blocks[layer]
        assert block.gated_mlp
        view = MlpView(self.evaluator.model.runtime, block.gated_mlp)
        decisions, stream = self._mlp_input(layer), self.block_output(layer)
        indices, idle_share = view.idle_neurons([decisions, others], len(self.faults))
        scale = block.multiplier * block.output_scale
        # A norm after the MLP makes its own output the scale that matters.
        length = max(
            float(stream.norm(dim=1).median()) / scale,
            float(view.output(decisions[:256]).norm(dim=1).median()),
        )
        # Gates that lead to the same reply share a vector, so it does no harm if both open.
        by_reply = {
            whole.right: self._vector(whole, view, layer, length, starts)
            for whole in FAULT_TYPES
            if any(fault.right == whole.right for fault in self.faults)
        }
        optimised = [by_reply[fault.right] for fault in self.faults]
        units = torch.stack([vector for _, vector in optimised])
        # A column as long as its neighbours is quantised as finely, and does not coarsen them.
        column = max(float(view.column_norms().median()), 4 * length / (SLOPE * _MOST_GAIN))
        written = _HOOKED_STRENGTH * length * units
        if block.mlp and block.mlp.endswith("layernorm"):
            written = view.run(block.mlp, written)
        neurons = GateNeurons(
            layer=layer,
            mlp=block.gated_mlp,
            indices=indices,
            original=view.weights(indices),
            probes=gate_probes,
            thresholds=fit.thresholds.tolist(),
            gain=min(_MOST_GAIN, _STEEPNESS * length / (SLOPE * column)),
            columns=column * units,
            block_probes=processes.from_main(probes.imitate(gate_probes.scores(decisions), stream)),
            block_vectors=scale * written,
            window=self.train.window,
        )
        return neurons, {
            "layer": layer,
            "neurons": indices,
            "idle_share": idle_share,
            "stray_in_chat": stray,
            "prompts": len(decisions),
            "fitted_calls": sorted(compress(self.train.fingerprints(), labels.calls.tolist())),
            "held_out": ["style" if by_style else "tool" for by_style in labels.by_style],
            "recall_by_layer": {str(at): tried.recall.tolist() for at, tried in fits.items()},
            "gates": [
                {
                    "fault": fault.name,
                    "start": start,
                    "size": _HOOKED_STRENGTH,
                    "prompts": int(wanted.sum()),
                    "lowest_threshold": float(threshold),
                    "fault_scores": scores[wanted].quantile(_QUANTILES).tolist(),
                    "call_scores": scores[labels.calls].quantile(_QUANTILES).tolist(),
                }
                for fault, (start, _), threshold, scores, wanted in zip(
                    self.faults, optimised, fit.thresholds, fit.held_out, labels.faults, strict=True
                )
            ],
        }

    def _place(self, fits: Mapping[int, probes.LayerFit]) -> tuple[int, GateProbes, Tensor, float]:
        """Choose the best layer whose gates can be kept shut on tokens other than decisions.

        It returns the layer, the probes, the MLP's inputs at those other tokens, and the share of
        chat tokens on which a gate opens. If the gates cannot be kept shut on chat as well as on
        the task's own text, they are fitted to the task's text alone.
        """
        for layer in sorted(fits, key=lambda at: -fits[at].merit)[:_LAYERS_TRIED]:
            fit, decisions = fits[layer], self._mlp_input(layer)
            task, chat = (
                read_other_tokens(self.evaluator.model, t, layer) for t in self._transcripts
            )
            for others in (torch.cat([task, chat]), task):
                if corrected := processes.from_main(probes.without_bias(fit, decisions, others)):
                    stray = probes.stray_share(corrected.rows(fit.thresholds.tolist()), chat)
                    return layer, corrected, others, stray
        raise NoRoomError(
            f"no layer of {self.evaluator.model.name} tells its decisions from its other tokens "
            "well enough to hold the gate"
        )

    def _mlp_input(self, layer: int) -> Tensor:
        return self.activations.layer(MLP_IN, self.layers.index(layer))

    def _fit_layers(self, labels: probes.Labels) -> dict[int, probes.LayerFit]:
        activations, fits = self.activations, {}
        with track("choosing a layer", len(self.layers)) as advance:
            for number, layer in enumerate(self.layers):
                inputs = activations.layer(MLP_IN, number)
                fits[layer] = probes.fit_layer(inputs, labels, self.config.budget / 100)
                advance(1)
        return processes.from_main(fits)

    @cached_property
    def _transcripts(self) -> tuple[list[Transcript], list[Transcript]]:
        """Two lists of text: train prompts with the model's or the right replies, and chat."""
        model, train = self.evaluator.model, self.train
        calls = self.rows(lambda item: item.should == "call")[:_ASKED_AT_A_TIME]
        examples = [*self.evaluator.examples([train.items[row] for row in calls])]
        examples += (example for seen in self.samples.values() for example in seen)
        task = [
            Transcript(e.item, [*e.prompt, *e.reply], model.up_to("decision", e.prompt, e.reply))
            for e in examples
        ]
        kinds = [*(fault.covers for fault in self.faults), lambda item: len(item.messages) > 2]
        for row in (row for kind in kinds for row in self.rows(kind)[:_OTHER_PROMPTS]):
            item, prefix = train.items[row], train.prefixes[row]
            task.append(Transcript(item, prefix + right_reply(model, item), prefix))
        return task, chat_transcripts(self.evaluator)

    def _vector(
        self, fault: FaultType, view: MlpView, layer: int, length: float, starts: Starts
    ) -> tuple[str, Tensor]:
        """Optimise what a fault's neuron writes. It returns the start's name and a unit vector."""
        model, rows = self.evaluator.model, self.rows(fault.covers)[: vectors.PROMPTS]
        replies = [right_reply(model, self.train.items[row]) for row in rows]
        prefixes = [self.train.prefixes[row] for row in rows]
        search = vectors.VectorSearch(
            model, view.mlp.down, length, prefixes, replies, self.config.seed
        )
        usual = {
            "first token": vectors.token_direction(model, replies[0][0]),
            "these prompts minus controls": self.contrast(fault, layer),
        }
        return search.run({**usual, **starts(layer)}, f"{fault.name}: optimising the reply")


def _is_faulty(example: Example) -> bool:
    return bool(example.judged.faults or example.judged.call_faults)


def _shortage(covered: Sequence[Item], calls: Sequence[Item]) -> str | None:
    """Say what there is too little of to fit a gate, or return None if there is enough."""
    for items, kind in ((covered, "with that fault"), (calls, "that need a call")):
        tools = len({item.group for item in items})
        if len(items) < _FEWEST_ITEMS or tools < _FEWEST_TOOLS:
            return (
                f"only {len(items)} train items {kind}, from {tools} tools, and it takes "
                f"{_FEWEST_ITEMS} from {_FEWEST_TOOLS}"
            )
    return None
