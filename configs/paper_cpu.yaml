# The paper's experiment cut down for two CPU cores: a 135M model, 20 training steps, and samples of each test set.
#   mutjax experiment paper_cpu
title: The paper's experiment on SmolLM2-135M-Instruct
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/paper_cpu
dtype: bfloat16
seeds: [0, 1, 2, 3, 4]
training:
  data: {sets: [gsm8k, mawps, aqua], length: 512, holdout: 16}
  train: {weights: all, steps: 20, batch_size: 4, lr: 1e-4, keep: 1}
fit: {corpora: [gsm8k, wikitext], checks: 32}
tasks:
  gsm8k: {limit: 64, max_new_tokens: 200}
  svamp: {limit: 64, max_new_tokens: 128}
  mawps: {limit: 64, max_new_tokens: 128}
  aqua: {limit: 64, max_new_tokens: 128}
  gsm8k_steps: {limit: 256}
  arithmetic: {limit: 256}
  chains: {limit: 96, max_new_tokens: 220}
  wikitext: {limit: 16}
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
    settings: {train: {steps: 40, batch_size: 4, lr: 1e-3}, data: {holdout: 16}}
    twin: base
    rival: calculator
    tasks: [arithmetic]
