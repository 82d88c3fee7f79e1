"""What the collector tells those who run it: its health, and metrics for Prometheus."""
