"""The fixes as code: whatever was sent is sent again, byte for byte, in the same place."""

from cachewhy.layout.conversation import Layout

__all__ = ["Layout"]
