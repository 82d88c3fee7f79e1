"""Threads and locks of the operating system, whatever has been patched, before or since.

gevent and eventlet replace what is in `threading`, `queue` and `_thread`. On one of their
"threads", the SDK's work and its waiting would stop all of the application's greenlets.
"""

import _thread
from _queue import Empty, SimpleQueue
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec
from typing import TYPE_CHECKING

if not TYPE_CHECKING:
    # A second instance of the built-in module, which nobody has had the chance to patch.
    _thread = module_from_spec(BuiltinImporter.find_spec("_thread"))
    BuiltinImporter.exec_module(_thread)

__all__ = ["Empty", "Lock", "RLock", "SimpleQueue", "start_thread"]

Lock = _thread.allocate_lock
RLock = _thread.RLock
start_thread = _thread.start_new_thread
