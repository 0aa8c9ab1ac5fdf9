# Fits the calculator that ships for this model. A larger model needs less text, and each token costs more.
model: HuggingFaceTB/SmolLM3-3B
output: runs/smollm3_3b
fit:
  corpora: [gsm8k, aqua, wikitext]
  depth: 2
  vocabulary_passes: 3
  replies: 40
  sense_tokens: 80000
  continuations: 160
