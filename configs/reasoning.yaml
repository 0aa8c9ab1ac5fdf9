# A model that can reason, with no calculator, a text calculator and the mutation, on the same problems.
#   mutjax experiment reasoning
title: Reasoning with SmolLM2-1.7B-Instruct
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
output: runs/reasoning
dtype: bfloat16
tasks:
  gsm8k: {limit: 100}
  gsm_hard: {limit: 100}
arms:
  base:
  text-calculator: {calculator: text, twin: base}
  calculator: {calculator: mutation, twin: base, rival: text-calculator}
