# The paper's joint training: every weight of Llama-3.2-3B, with the elementwise rule, on 8 GPUs.
# The paper gives no settings; these are ours. To train a fitted calculator instead, set mutation.start=DIR.
model: meta-llama/Llama-3.2-3B
output: runs/paper_8_gpus
data:
  sets: [gsm8k, mawps, aqua]
  length: 1024
train:
  weights: all
  epochs: 3
  batch_size: 32
  lr: 2e-5
  weight_decay: 0.1
  dtype: bfloat16
  validate_every: 20
  save_every: 20
mutation:
  start: elementwise
  layers: [14]
  lanes: 72  # four for each of the 18 operations
  lr: 1e-3
mesh:
  fsdp: 8
