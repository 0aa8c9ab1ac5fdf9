# Train every weight on your own data, with no mutation:
#   mutjax train finetune data.path=FILE
output: runs/finetune
train:
  weights: all
  lr: 1e-5
mutation:
  start: none
