"""The command line, and the web application that serves OTLP and the dashboard."""
