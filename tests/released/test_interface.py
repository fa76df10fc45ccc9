"""Every command line and call that worked with a release still does. Additions are free."""

import pytest

import interp
from interp.verdicts.local import LocalJudge
from tests.engine.tiny import save_tiny
from tests.released import observe

COMMANDS = observe.read_record("commands.json")
PUBLIC_NAMES = observe.read_record("public_names.json")


def assert_takes_the_same_values(now, recorded, place):
    assert {**now, "choices": None} == {**recorded, "choices": None}, place
    # No choices means any value.
    assert not now["choices"] or set() < set(recorded["choices"]) <= set(now["choices"]), place


def positional(parameters):
    return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]


def assert_takes_the_same_calls(now, recorded, place):
    assert positional(now)[: len(positional(recorded))] == positional(recorded), place
    assert [parameter for parameter in recorded if parameter not in now] == [], place
    added = [parameter for parameter in now if parameter not in recorded]
    required = [name for name, kind, default in added if default is None and "VAR_" not in kind]
    assert required == [], place


def assert_offers(now, recorded, place):
    assert recorded.keys() <= now.keys(), place
    assert set(recorded.get("choices", ())) <= set(now.get("choices", ())), place
    if "parameters" in recorded:
        assert_takes_the_same_calls(now["parameters"], recorded["parameters"], place)
    for name, member in recorded.get("members", {}).items():
        assert name in now["members"], f"{place}.{name} is gone"
        assert_offers(now["members"][name], member, f"{place}.{name}")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_arguments_flags_and_defaults(command):
    now, recorded = observe.commands()[command], COMMANDS[command]
    for index, argument in enumerate(recorded["arguments"]):
        assert_takes_the_same_values(now["arguments"][index], argument, f"argument {index}")
    for flag, option in recorded["options"].items():
        assert flag in now["options"], f"{flag} is gone"
        assert_takes_the_same_values(now["options"][flag], option, flag)
    added = now["arguments"][len(recorded["arguments"]) :]
    added += [option for flag, option in now["options"].items() if flag not in recorded["options"]]
    assert not any(parameter["required"] for parameter in added)


@pytest.mark.parametrize("package", PUBLIC_NAMES)
def test_a_package_keeps_its_names_and_signatures(package):
    now = observe.public_names(package)
    for name, recorded in PUBLIC_NAMES[package].items():
        assert name in now, f"{package}.{name} is gone"
        assert_offers(now[name], recorded, f"{package}.{name}")


def test_a_model_keeps_its_documented_attributes(tmp_path):
    model = interp.load_model(save_tiny(tmp_path), cache=False)
    assert model.machine.network.config.model_type == "llama"
    assert "resid_post" in model.machine.abilities.sites
    assert model.template.tokenizer is model.tokenizer
    assert model.weights
    assert callable(LocalJudge)


def test_results_are_indexed_as_documented():
    evaluation = interp.load_result(observe.FORMATS / "study-full-1").behaviour
    assert evaluation.rates["distractor"]["hallucination"]["value"] == 0.75
    steering = interp.load_steering(observe.FORMATS / "steering-run-1")
    assert steering.card["model"]["name"] == "tuned"
    probe = interp.load_probe(observe.FORMATS / "probing-1" / "probes" / "tool_absent.safetensors")
    assert probe.card["model"]["width"] == len(probe.weight)
