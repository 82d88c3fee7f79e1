"""Opens a port for a server."""

import errno
import socket


class CannotListen(Exception):
    """Its message says what to do."""


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    """Binds at once, so that a taken port is reported before any other work."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = f"Port {port} is taken: stop what uses it, or choose another with {option}."
            raise CannotListen(advice) from error
        raise CannotListen(f"Cannot listen on {host}:{port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
