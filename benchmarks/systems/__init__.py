"""Orvanta and its peers, each behind the face of `base.System`."""
