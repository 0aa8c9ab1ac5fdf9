# Fit a calculator to the frozen model.
model: meta-llama/Llama-3.2-1B-Instruct
output: runs/llama3_2_1b_calculator
fit:
  corpora: [gsm8k, aqua, wikitext]
