"""The exact rule: a calculator whose keys the model presses.

A key passes through `parser` (by the rules of `grammar`) onto a tape. At equals, `evaluate` turns the
tape into a result, and `display` shows it piece by piece. `rule` runs them over a sequence.
"""

from mutjax.mutation.calculator.rule import Calculator

__all__ = ["Calculator"]
