# SmolLM3-3B with no calculator, a text calculator and the mutation, on the same problems.
#   mutjax experiment reasoning_3b
title: Reasoning with SmolLM3-3B, thinking off
model: HuggingFaceTB/SmolLM3-3B
output: runs/reasoning_3b
dtype: bfloat16
batch_size: 64
template_options: {enable_thinking: false}
tasks:
  # The skipped problems are for developing the calculator, so no figure may count them.
  gsm_hard: {skip: 64, limit: 320, part_size: 64, max_new_tokens: 896}
  gsm8k: {limit: 320, part_size: 64, max_new_tokens: 640}
arms:
  base:
  text-calculator: {calculator: text, twin: base}
  calculator: {calculator: mutation, twin: base, rival: text-calculator}
