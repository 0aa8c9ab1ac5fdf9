# The paper's experiment in full. It needs the gated weights and about 8 GPUs, and has not been run.
#   mutjax experiment paper
title: The paper's experiment on Llama-3.2-3B
model: meta-llama/Llama-3.2-3B
output: runs/paper
seeds: [0, 1, 2, 3, 4]
training:
  data: {sets: [gsm8k, mawps, aqua], length: 1024}
  train: {weights: all, epochs: 3, batch_size: 32, lr: 2e-5, weight_decay: 0.1, keep: 1}
fit: {corpora: [gsm8k, wikitext]}
tasks:
  gsm8k:
  svamp:
  mawps:
  aqua:
  gsm_hard:
  gsm8k_steps:
  arithmetic:
  chains:
  wikitext:
arms:
  base:
  fine-tuned: {training: shared, twin: base}
  elementwise:
    training: shared
    settings: {mutation: {start: elementwise, layers: [14], lanes: 72, lr: 1e-3}}
    twin: fine-tuned
  text-calculator: {calculator: text, twin: base}
  calculator: {calculator: mutation, twin: base, rival: text-calculator}
  fine-tuned-calculator: {calculator: mutation, twin: fine-tuned}
  lora-control: {training: control, settings: {train: {epochs: 3}}, twin: base, rival: calculator, tasks: [arithmetic]}
