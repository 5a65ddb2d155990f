"""Measures Orvanta. Run the modules from the checkout's root: `python -m benchmarks.compare`."""

import sys
from pathlib import Path

# The private servers and the model builder are the tests' own.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
