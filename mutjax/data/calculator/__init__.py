"""What a calculator is fitted on: text, and the keys that each token should press."""

from mutjax.data.calculator.labels import blank_calculator, key_labels

__all__ = ["blank_calculator", "key_labels"]
