"""The session logs of coding agents, which hold each call's counts and not its request."""
