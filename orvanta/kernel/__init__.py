"""The pure core: given a state and what happened, it decides what happens next."""
