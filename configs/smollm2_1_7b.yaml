# Fits the calculator that ships for this model.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
output: runs/smollm2_1_7b
fit:
  corpora: [gsm8k, wikitext]
