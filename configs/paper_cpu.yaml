# The paper's experiment cut down for two CPU cores: a 135M model, 24 training steps, and samples of each test set.
#   mutjax experiment paper_cpu
title: The paper's experiment on SmolLM2-135M-Instruct
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/paper_cpu
dtype: bfloat16
seeds: [0, 1, 2, 3, 4]
training:
  data: {sets: [gsm8k, mawps, aqua], length: 384, holdout: 4}
  train: {weights: all, steps: 24, batch_size: 2, lr: 1e-4, dtype: bfloat16, remat: false, keep: 1}
fit: {corpora: [gsm8k, wikitext], replies: 32, checks: 32}
tasks:
  gsm8k: {limit: 48, max_new_tokens: 160}
  svamp: {limit: 48, max_new_tokens: 128}
  mawps: {limit: 48, max_new_tokens: 128}
  aqua: {limit: 48, max_new_tokens: 128}
  gsm8k_steps: {limit: 128}
  arithmetic: {limit: 192}
  chains: {limit: 96, max_new_tokens: 220}
  wikitext: {limit: 8}
arms:
  base:
  fine-tuned: {training: shared, twin: base}
  elementwise:
    training: shared
    settings: {mutation: {start: elementwise, layers: [15], lanes: 72, lr: 1e-3}}
    twin: fine-tuned
  text-calculator: {calculator: text, twin: base}
  calculator: {calculator: mutation, twin: base, rival: text-calculator}
  fine-tuned-calculator: {calculator: mutation, twin: fine-tuned}
  lora-control:
    training: control
    settings:
      data: {length: 384, holdout: 4}
      train: {steps: 24, batch_size: 2, lr: 1e-3, dtype: bfloat16, remat: false}
    twin: base
    rival: calculator
    tasks: [arithmetic]
