"""Orvanta."""
