"""Watches a program that is run unchanged, and writes its calls to a file for `analyze`."""
