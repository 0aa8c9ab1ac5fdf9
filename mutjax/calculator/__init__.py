"""The exact rule: a calculator whose keys the model presses. `machine` is R, and `operations` its table."""

from mutjax.calculator.rule import Calculator

__all__ = ["Calculator"]
