"""Decides from the rollups when an alert fires, what is to blame, and when it is over."""
