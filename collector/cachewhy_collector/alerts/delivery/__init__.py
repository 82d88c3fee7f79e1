"""Sends each message once to every channel, and records what became of it."""
