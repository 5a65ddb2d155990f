"""How each program language is built and started."""
