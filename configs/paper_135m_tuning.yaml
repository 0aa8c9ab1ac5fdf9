# Chooses the settings of `paper_135m` by validation loss, on a quarter of its training. It reads no test set.
#   mutjax experiment paper_135m_tuning
title: Settings for the paper's experiment on SmolLM2-135M-Instruct
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/paper_135m_tuning
training:
  data: {sets: [gsm8k, mawps, aqua], length: 512, holdout: 128}
  train: {weights: all, steps: 96, batch_size: 3, dtype: bfloat16, remat: false, keep: 1}
arms:
  lr-1e-4: {training: shared, settings: {train.lr: 1e-4}}
  lr-3e-4: {training: shared, settings: {train.lr: 3e-4}}
  lr-1e-3: {training: shared, settings: {train.lr: 1e-3}}
