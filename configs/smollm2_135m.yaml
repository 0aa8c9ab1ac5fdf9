# Fits the calculator that ships for this model.
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/smollm2_135m
fit:
  corpora: [gsm8k, aqua, wikitext]
