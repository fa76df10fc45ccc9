"""Copy a LoRA checkpoint into the package as `ref:NAME`, in fp16 and with its card."""

import argparse
import json
import shutil
from pathlib import Path
from statistics import fmean

from safetensors.torch import load_file, save_file

from interp.storage import to_json_text

SHIPPED = Path(__file__).parents[2] / "interp" / "data" / "reference"

CARD = """\
# ref:{name}

A rank-{rank} LoRA on {base} (Apache-2.0), revision `{revision}`.
**Its change is low-rank by construction.** Training all weights may change a model in other ways.

It is step {step} of `interp train {recipe}` from `{start}`.
Its data had {groups} tools or problems, all from the train split, in model-written items:
{conditions}.

`artifacts/rebuild {target}` remakes it. card.json has the settings and every step of the curve.

| steps | mean training {objective} |
|---|---|
{curve}
"""


def write_card(name: str, target: str, card: dict, config: dict) -> str:
    recipe, curve = card["settings"]["recipe"], card["curve"]
    objective = "reward" if recipe == "grpo" else "loss"
    spans = [curve[start : start + 20] for start in range(0, len(curve), 20)]
    return CARD.format(
        name=name,
        rank=config["r"],
        base=config["base_model_name_or_path"],
        revision=config["revision"],
        step=len(curve),
        recipe=recipe,
        start=card["model"]["name"].partition("@")[0],
        groups=card["items"]["groups"],
        conditions=", ".join(f"{n:,} `{kind}`" for kind, n in card["items"]["conditions"].items()),
        target=target,
        objective=objective,
        curve="\n".join(
            f"| {span[0]['step']} to {span[-1]['step']} | {fmean(p[objective] for p in span):.3f} |"
            for span in spans
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("name")
    parser.add_argument("target", help="the name under which artifacts/rebuild remakes it")
    arguments = parser.parse_args()
    source, folder = arguments.checkpoint, SHIPPED / arguments.name
    if folder.exists():
        parser.error(f"ref:{arguments.name} exists, and shipped weights never change")
    card, config = (
        json.loads((source / f).read_text()) for f in ("card.json", "adapter_config.json")
    )
    folder.mkdir(parents=True)
    for file in ("adapter_config.json", "chat_template.jinja"):
        shutil.copy(source / file, folder)
    weights = load_file(source / "adapter_model.safetensors")
    save_file({k: v.half() for k, v in weights.items()}, folder / "adapter_model.safetensors")
    # A series counts steps of RL, which begins at the supervised checkpoint.
    step = card["step"] if card["settings"]["recipe"] == "grpo" else 0
    (folder / "card.json").write_text(to_json_text({**card, "step": step}, indent=1) + "\n")
    (folder / "README.md").write_text(write_card(arguments.name, arguments.target, card, config))


if __name__ == "__main__":
    main()
