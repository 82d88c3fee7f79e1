"""Watches LLM calls at the HTTP client, on the application's threads, and applies listed fixes."""
