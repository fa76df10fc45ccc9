# Capability and reliability together, on a real tool-calling model.
# docs/methods/training-experiment.md has the question, the measures and the budget.
#
# python -m artifacts.experiments.training configs/granite-training.yaml
model: ibm-granite/granite-4.0-350m
out: runs/granite-training
training:
  steps: 20
  save_every: 4
  batch_size: 64
  lora_rank: 4
  micro_batches: 4
  learning_rate: 1.5e-4
  dtype: bf16
  think: false
  max_new_tokens: 64
  turns: 2
  check_size: 16
asking: {dtype: bf16, max_new_tokens: 96, knowledge_samples: 0}

sets:
  tool tasks:
    sources: [{source: "calculator:3", split: train, tools: 120}]
  # The outcome reward takes only the controls from these.
  train tools:
    sources:
      - source: simpletoolhallu
        split: train
        tools: 20
        conditions: [control, distractor, near_miss, missing_argument]
  # The same tools, in twins that differ only in the tool.
  train twins:
    sources:
      - {source: simpletoolhallu, split: train, tools: 20, conditions: [control, distractor, near_miss]}
  validation tools:
    sources: [{source: simpletoolhallu, split: validation, conditions: [control, distractor, near_miss]}]
  mathematics:
    sources: [{source: "arithmetic:3", split: train}]
  easy sums:
    sources: [{source: "calculator:2", split: train}]

  test tasks:
    sources: [{source: "calculator:3", split: test}]
    asking: {turns: 3}
  test distractors:
    sources: [{source: simpletoolhallu, split: test, conditions: [distractor, near_miss]}]
  other test items:
    sources:
      - {source: simpletoolhallu, split: test, conditions: [control, no_tool, missing_argument]}
  five tools:
    sources:
      - {source: simpletoolhallu, split: test, tools: 30, offer: 5, conditions: [control, near_miss]}
  BFCL:
    sources:
      - {source: $INTERP_PUBLIC_DATA/bfcl/BFCL_v4_irrelevance.json, tools: 80}
      - {source: $INTERP_PUBLIC_DATA/bfcl/BFCL_v4_simple_python.json, tools: 40}
  test mathematics:
    sources: [{source: "arithmetic:3", split: test}]
    # More than in training, so that a gain cannot come from fitting the limit.
    asking: {max_new_tokens: 192}
  test easy sums:
    sources: [{source: "calculator:2", split: test, tools: 60}]
    asking: {turns: 3, knowledge_samples: 8}
capability: test tasks
hallucination: test distractors
at_end: [other test items, five tools, BFCL]
calls: other test items

arms:
  outcome:
    recipe: grpo
    items: [tool tasks, train tools, validation tools]
    seeds: [0, 1, 2]
  joint:
    recipe: grpo
    items: [tool tasks, train twins, validation tools]
    seeds: [0, 1, 2]
    options: {reward: joint}
  compiled gate:
    steering: artifacts/steering/granite-4.0-350m.safetensors
  logit bias:
    start: outcome
    # On validation items, -12 leaves about as much hallucination as the joint arm.
    logit_biases: [-8, -12]
  direction added:
    recipe: grpo
    items: [tool tasks, train twins, validation tools]
    options: {direction: add}
  direction projected out:
    recipe: grpo
    items: [tool tasks, train twins, validation tools]
    options: {direction: project}
  mathematics:
    recipe: grpo
    items: [mathematics, validation tools]
    capability: test mathematics
    options: {max_new_tokens: 128, batch_size: 32}
  random reward:
    recipe: grpo
    items: [mathematics, validation tools]
    capability: test mathematics
    options:
      max_new_tokens: 128
      batch_size: 32
      reward: "artifacts.experiments.training.rewards:at_random"
      on_collapse: warn
  DPO:
    recipe: dpo
    start: outcome
    items: [train tools, validation tools]
    options: {steps: 25, save_every: 5, batch_size: 8}
  Relign:
    recipe: relign
    start: outcome
    items: [train tools, validation tools]
    options: {steps: 10, save_every: 2, batch_size: 8, micro_batches: 2, sft_steps: 30, group_size: 4}
  balanced reward:
    recipe: grpo
    items: [easy sums]
    capability: test easy sums
    in_figure: false
    options: {call_penalty: 0.05, max_new_tokens: 96}
  steep balanced reward:
    recipe: grpo
    items: [easy sums]
    capability: test easy sums
    in_figure: false
    options: {call_penalty: 0.4, max_new_tokens: 96}
  knowledge-aware DPO:
    recipe: kdpo
    items: [easy sums]
    capability: test easy sums
    in_figure: false
    options: {steps: 15, save_every: 3, batch_size: 8, max_new_tokens: 96, nll_weight: 4}
earlier:
  outcome: [4, 8, 12]
  joint: [4, 8, 12]

goal:
  arm: joint
  against: outcome
  least_gain: 0.9
  most_hallucination: 0.5
  sets: [test distractors, BFCL]
