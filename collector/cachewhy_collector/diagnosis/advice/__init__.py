"""Gives each finding its fix, offers those that pay, and follows what became of them."""
