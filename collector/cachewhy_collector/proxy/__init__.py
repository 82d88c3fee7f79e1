"""A reverse proxy that observes LLM calls as the SDK does, for applications in any language."""
