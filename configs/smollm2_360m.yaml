# Fits the calculator that ships for this model.
model: HuggingFaceTB/SmolLM2-360M-Instruct
output: runs/smollm2_360m
fit:
  corpora: [gsm8k, aqua, wikitext]
