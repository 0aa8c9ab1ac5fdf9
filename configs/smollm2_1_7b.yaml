# Fits the calculator that ships for this model. A larger model needs less text, and each token costs more.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
output: runs/smollm2_1_7b
fit:
  corpora: [gsm8k, aqua, wikitext]
  depth: 1
  replies: 16
  sense_tokens: 56000
  continuations: 128
