"""`python -m orvanta` is the `orvanta` command."""

from orvanta.cli import main

main()
