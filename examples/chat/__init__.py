"""A chat server whose context moves, and whose summary has two renderings."""
