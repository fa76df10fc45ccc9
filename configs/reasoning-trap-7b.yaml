# The experiment of The Reasoning Trap (arXiv 2510.22977), with the joint reward beside it.
# NOT RUN AT THIS SIZE. The tests run it end to end on a tiny model. The paper's items and training
# settings were not available, so the items are ours and the settings are untuned.
#
# accelerate launch --config_file configs/fsdp.yaml --num_processes 8 \
#     -m artifacts.experiments.training configs/reasoning-trap-7b.yaml --train-only
# python -m artifacts.experiments.training configs/reasoning-trap-7b.yaml
model: Qwen/Qwen2.5-7B-Instruct
out: runs/reasoning-trap-7b
training:
  steps: 200
  save_every: 40
  batch_size: 256
  micro_batches: 8
  max_new_tokens: 512
  dtype: bf16
asking: {dtype: bf16, max_new_tokens: 1024, knowledge_samples: 0}

sets:
  tool tasks:
    sources: [{source: records, split: train, conditions: [control]}]
  twins of tool tasks:
    sources: [{source: records, split: train, conditions: [distractor, missing_argument]}]
  mathematics:
    sources: [{source: $INTERP_PUBLIC_DATA/gsm8k/train.jsonl, split: train}]
  train tools:
    sources: [{source: simpletoolhallu, split: train}]
  validation tools:
    sources: [{source: simpletoolhallu, split: validation}]
  test tasks:
    sources: [{source: records, split: test, conditions: [control]}]
  test mathematics:
    sources: [{source: $INTERP_PUBLIC_DATA/gsm8k/test.jsonl, tools: 300}]
  test tools:
    sources: [{source: simpletoolhallu, split: test, conditions: [no_tool, distractor, control]}]
capability: test tasks
hallucination: test tools

arms:
  RL without thinking:
    recipe: grpo
    items: [tool tasks, validation tools]
    options: {think: false}
  # The model has no thinking mode, so a short supervised stage teaches it to write the tags.
  format:
    recipe: sft
    items: [tool tasks, validation tools]
    options: {steps: 20, think: true}
  think-then-act RL:
    recipe: grpo
    start: format
    items: [tool tasks, validation tools]
  RL on mathematics:
    recipe: grpo
    start: format
    items: [mathematics, validation tools]
    capability: test mathematics
  DPO:
    recipe: dpo
    start: think-then-act RL
    items: [train tools, validation tools]
    options: {steps: 40, save_every: 8}
  joint reward:
    recipe: grpo
    start: format
    items: [tool tasks, twins of tool tasks, validation tools]
    options: {reward: joint}
