# Fit a calculator to the frozen model.
model: meta-llama/Llama-3.1-8B-Instruct
output: runs/llama3_1_8b_calculator
fit:
  corpora: [gsm8k, aqua, wikitext]
