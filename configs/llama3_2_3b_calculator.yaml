# Fit a calculator to the frozen model.
model: meta-llama/Llama-3.2-3B-Instruct
output: runs/llama3_2_3b_calculator
fit:
  corpora: [gsm8k, aqua, wikitext]
