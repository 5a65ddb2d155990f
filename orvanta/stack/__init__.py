"""The broker and workers that `orvanta run` and `orvanta up` bring.

A supervisor process owns the stack, and runs for as long as any command is a member. So it does
not matter which command started it, which ends first, or how one ends.
"""
