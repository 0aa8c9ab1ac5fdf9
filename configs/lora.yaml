# Train LoRA adapters on your own data. The model keeps its calculator.
#   mutjax train lora data.path=FILE
output: runs/lora
train:
  weights: lora
  lr: 2e-4
lora:
  rank: 16
  alpha: 32
