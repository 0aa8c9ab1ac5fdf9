"""From keys to an expression.

`history` keeps the keys and notices where a result may be called for. There `lexer` joins them into
`phrases`, `parser` runs the `grammar` over those, and `expression` makes a tree of what it kept.
"""
