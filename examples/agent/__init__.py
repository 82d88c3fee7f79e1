"""A coding agent with five drifting sources in one system prompt."""
