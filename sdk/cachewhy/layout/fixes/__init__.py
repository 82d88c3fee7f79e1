"""The fixes as short strings, applied to requests on the wire."""
