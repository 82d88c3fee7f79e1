"""Sums over many calls, which are all that pages and alerts read."""
