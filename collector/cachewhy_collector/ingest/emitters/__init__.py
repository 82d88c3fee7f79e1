"""Other emitters' spans: OpenTelemetry's GenAI conventions, OpenInference and OpenLLMetry."""
