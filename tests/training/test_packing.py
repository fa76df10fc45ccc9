import pytest
import torch
from trl.trainer.utils import add_fused_lm_head

import interp
from interp.training import packing
from interp.training.packing import sharing_prefixes
from tests.engine.tiny import save_tiny, tiny_model


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma2", "gpt2"])
def test_shared_prefixes_give_the_padded_batchs_log_probabilities_and_gradients(
    architecture, monkeypatch
):
    network, tokenizer = tiny_model(architecture, sliding_window=2048)
    model = interp.load_model(network, tokenizer, cache=False)
    add_fused_lm_head(network, outputs=("log_probs", "entropy"))
    torch.manual_seed(0)
    ids = torch.randint(3, 300, (6, 300))
    ids[1], ids[2:4, :200] = ids[0], ids[0, :200]
    mask = torch.ones_like(ids)
    mask[2, 250:] = mask[5, 100:] = 0
    labels = ids.masked_fill(mask == 0, -100)
    labels[:, :30] = -100
    fed = []
    network.get_input_embeddings().register_forward_hook(lambda _, x, __: fed.append(x[0].numel()))

    def run():
        network.zero_grad()
        output = network(input_ids=ids, attention_mask=mask, labels=labels, fused_lm_head=True)
        output.loss.backward()
        return output.log_probs, output.entropy, [p.grad.clone() for p in network.parameters()]

    padded = run()
    with sharing_prefixes(model.runtime.network, model.runtime.capabilities.shares_up_to):
        packed = run()
    torch.testing.assert_close(packed, padded, atol=1e-4, rtol=1e-3)
    assert len(fed) > 2
    assert sum(fed[1:]) < mask.sum() - 300

    # Where memory is short, each block is computed again for its gradients.
    packs, entered = len(fed) - 1, []
    first = network.get_submodule(model.runtime.blocks[0].attention)
    first.register_forward_pre_hook(lambda *_: entered.append(1))
    monkeypatch.setattr("interp.training.packing.total_memory", lambda _: 0)
    with sharing_prefixes(model.runtime.network, model.runtime.capabilities.shares_up_to):
        torch.testing.assert_close(run(), packed)
    assert len(entered) == 2 * packs


def test_the_rollouts_of_a_task_stay_in_one_micro_batch(tmp_path, monkeypatch):
    prompts, packed = [], packing._packed

    def spy(network, forward, inputs):
        asked = inputs["input_ids"].masked_fill(inputs["labels"] != -100, 0)
        prompts.append({tuple(row[row > 0].tolist()) for row in asked * inputs["attention_mask"]})
        return packed(network, forward, inputs)

    monkeypatch.setattr(packing, "_packed", spy)
    items = interp.load_items("arithmetic", split="train", tools=4)
    sizes = {"batch_size": 16, "group_size": 4, "micro_batches": 4, "max_new_tokens": 4}
    options = {"steps": 1, "check_size": 0, "reward": lambda _, text: len(text), **sizes}
    interp.train("grpo", save_tiny(tmp_path / "model"), items, out=tmp_path / "run", **options)
    assert list(map(len, prompts)) == [1] * 4
    assert len(set.union(*prompts)) == 4


def test_a_dense_granite_shares_prefixes_though_it_has_a_routers_settings(tmp_path, monkeypatch):
    calls, packed = [], packing._packed
    monkeypatch.setattr(packing, "_packed", lambda *given: calls.append(1) or packed(*given))
    model = save_tiny(tmp_path / "model", "granitemoehybrid", num_hidden_layers=4)
    items = interp.load_items("arithmetic", split="train", tools=2)
    interp.train("sft", model, items, out=tmp_path / "run", steps=1, batch_size=2)
    assert calls
