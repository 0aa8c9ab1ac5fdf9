"""From a value to the next piece of text.

`spelling` lists the true ways to write the value, `following` compares them with what the text has
written so far, and `offers` turns that into weights on `pieces`.
"""
