"""Four services of an invented company. Each has its prompt code and a script for its users.

The SDK does not look for prompts in cachewhy's own packages. So this one runs in a process of its
own as the top-level package `acme`, and is read like any other application.
"""
