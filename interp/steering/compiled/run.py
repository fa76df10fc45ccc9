"""The steps of `steer` for a compiled intervention: fit, certify, and score on test tools."""

import time
from collections.abc import Callable, Mapping, Sequence

from scipy.special import expit
from torch import Tensor

from interp.engine import Model
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.inference import Trie
from interp.errors import InterpError
from interp.evaluation.trials import Trial
from interp.progress import announce
from interp.steering.compiled.certificate import Certifier
from interp.steering.compiled.compiler import Compiler
from interp.steering.compiled.control_vector import tune_control_vector
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.compiled.placement import candidate_layers
from interp.steering.compiled.prompts import Decisions, Evaluator, fitting_items
from interp.steering.compiled.trade_offs import share_above
from interp.steering.config import SteerConfig
from interp.steering.context import SteeringContext
from interp.steering.export.gguf_lora import describe_for_gguf
from interp.steering.export.ollama import ollama_template
from interp.steering.intervention import ADDITIVE, Intervention, interventions_of
from interp.steering.result import Steering
from interp.steering.schema import GateFit, RemedyScores, SteeringPart, UnscoredCard
from interp.steering.scoring.compiled_baselines import run_compiled_baselines
from interp.steering.scoring.scores import NO_REMEDY, STEERING, score_arms
from interp.steering.scoring.side_effects import side_effects
from interp.tasks.splits import take_groups

_BASE_PROMPTS = 64
_CONTROL_VECTOR_ITEMS = 84
"""The control vector is only a fallback, so it is scored on about this many test items."""


def steer_compiled(config: SteerConfig, load: Callable[[], Model]) -> Steering:
    """Fit gates, compile them into neurons, certify their thresholds, and score the result.

    `load` returns the model, and is called again if the model was freed to make room for its base.
    It raises `NoRoomError` if no layer can hold the gates.
    """
    started = time.monotonic()
    evaluator = Evaluator(load(), config.eval_config, config.judge)
    model_info = describe_fit(evaluator.model)
    to_fit, to_certify = fitting_items(config.items, config.seed)
    announce(f"Step 1 of 3: fitting gates on {len(to_fit)} prompts")
    train, base_mean = Decisions.of(evaluator, to_fit), None
    rows = train.draw(range(len(train.items)), config.seed)[:_BASE_PROMPTS]
    if config.load_base:
        template = evaluator.model.template
        del evaluator
        parent = config.load_base()
        check_parent(parent, model_info, template)
        base_mean = parent.capture([train.prefixes[row] for row in rows])["resid_post"].mean(0)
        del parent
        evaluator = Evaluator(load(), config.eval_config, config.judge)
    compiler = Compiler(evaluator, train, candidate_layers(evaluator.model.runtime), config)

    def starts(layer: int) -> Mapping[str, Tensor]:
        if base_mean is None:
            return config.signed_directions
        shift = base_mean[layer] - compiler.block_output(layer)[rows].mean(0)
        return {**config.signed_directions, "base minus trained": shift}

    card = config.new_card(model_info, compiler.describe_samples())
    if not compiler.faults:
        card["seconds"] = time.monotonic() - started
        return _score(config, compiler, card, {})
    neurons, compiled = compiler.compile(starts)
    announce(f"Step 2 of 3: setting thresholds on {len(to_certify)} other legitimate calls")
    calls = Decisions.of(evaluator, to_certify)
    if not calls.items:
        raise InterpError(
            "No validation call reached a decision. Raise --max-new-tokens (max_new_tokens= in "
            "steer)."
        )
    neurons, certificate = Certifier(evaluator, calls).certify(neurons, config.budget)
    card["parts"], card["seconds"] = describe_parts(neurons, compiled), time.monotonic() - started
    card["compiled"] = {
        **compiled,
        "gguf": describe_for_gguf(evaluator.model.runtime.config),
        "ollama_template": ollama_template(evaluator.model.template),
    }
    card["certificate"] = certificate
    forms = interventions_of(neurons)
    if ADDITIVE in config.forms:
        forms[ADDITIVE] = tune_control_vector(compiler, neurons.layer)
    return _score(config, compiler, card, forms)


def describe_parts(neurons: GateNeurons, compiled: GateFit) -> list[SteeringPart]:
    """Describe each neuron at its present threshold.

    `recall` and `lost` come from probes that had not seen the prompt's style or tool.
    """
    return [
        {
            "concern": gate["fault"],
            "direction": gate["start"],
            "operation": "add",
            "layers": [neurons.layer],
            "size": gate["size"],
            "gate_layer": neurons.layer,
            "threshold": float(expit(threshold)),
            "recall": share_above(gate["fault_scores"], threshold),
            "fixed": round(gate["prompts"] * share_above(gate["fault_scores"], threshold)),
            "lost": round(100 * share_above(gate["call_scores"], threshold), 2),
        }
        for gate, threshold in zip(compiled["gates"], neurons.thresholds, strict=True)
    ]


def _score(
    config: SteerConfig,
    compiler: Compiler,
    card: UnscoredCard,
    forms: dict[str, Intervention],
) -> Steering:
    neurons = forms[STEERING].neurons if forms else None
    with_baselines = config.rivals and neurons is not None
    # Two of the baselines set their thresholds on validation calls.
    items = [
        item
        for item in config.items
        if item.split == "test"
        or (with_baselines and item.split == "validation" and item.should == "call")
    ]
    announce("Step 3 of 3: scoring whole replies on test tools")
    evaluator = compiler.evaluator
    context = SteeringContext.observe(
        evaluator.model,
        items,
        evaluator.eval_config,
        evaluator.judge,
        record=with_baselines,
        window=compiler.train.window,
    )
    rows = context.rows("test")
    arms = {NO_REMEDY: context.unsteered(rows)}
    if neurons:
        with forms[STEERING].on(context.model):
            arms[STEERING] = context.steered(rows, None)
    if neurons and with_baselines:
        # The fine-tuned LoRA gets the compute that the gates took. Training takes two whole
        # passes for each token, whereas the gates' prompts were read only up to their layers.
        read = len(Trie.of(compiler.train.prefixes)) + card["certificate"]["tokens"]
        tokens = read * (max(compiler.layers) + 1) // (2 * evaluator.model.n_layers)
        baselines, card["curve"] = run_compiled_baselines(
            context,
            neurons,
            compiler.faults,
            compiler.train,
            budget=config.budget,
            tokens=tokens,
        )
        arms |= baselines
    scores = score_arms(arms)
    if ADDITIVE in forms:
        scores[ADDITIVE] = _on_a_sample(context, arms[NO_REMEDY], forms[ADDITIVE])
    effects = {
        name: side_effects(context, forms[name], config.transfer)
        for name in (STEERING, ADDITIVE)
        if name in forms
    }
    return Steering(
        card={**card, "scores": scores, "side_effects": effects}, interventions=forms, replies=arms
    )


def _on_a_sample(
    context: SteeringContext, before: Sequence[Trial], form: Intervention
) -> RemedyScores:
    """Score a form on a sample of the test tools. `before` holds all the unsteered replies."""
    items = [trial.item for trial in before]
    tools = len({item.group for item in items})
    count = max(tools * _CONTROL_VECTOR_ITEMS // len(items), 1)
    chosen = {i.id for i in take_groups(items, count, seed=context.eval_config.seed, partners={})}
    sample = [trial for trial in before if trial.item.id in chosen]
    after = context.ask([trial.item for trial in sample], form.edits)
    scores = score_arms({NO_REMEDY: sample, ADDITIVE: after})
    return {**scores[ADDITIVE], "over_steering": None, "baseline": scores[NO_REMEDY]}
