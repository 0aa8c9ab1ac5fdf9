"""A small machine for fractions of long numbers, and the kernels that it runs.

`naturals` and `numbers` are the only arithmetic that XLA compiles. `kernels` builds every operation from
them, `assembler` turns those into a table of instructions, and `interpreter` steps through it.
"""
