"""Lets a short statement that wakes take a core at once from long work.

Since Linux 6.12 a thread that wakes preempts one that has asked for longer time slices. Their
shares of the processor stay as they are, and older kernels ignore the request.
"""

import ctypes
import os
import platform
import struct
import threading

_LONG_NANOSECONDS = 20_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())  # Python lacks this call.
_ATTRIBUTES = struct.Struct("IIQiIQQQ")  # Size, policy, flags, nice, priority, slice and two more.
_system_call = ctypes.CDLL(None).syscall


class _Thread(threading.local):
    is_long = False


_thread = _Thread()


def set_long(is_long: bool) -> None:
    """For this thread, and for those that it then starts."""
    if is_long == _thread.is_long or _SCHED_SETATTR is None:
        return
    _thread.is_long = is_long
    if (policy := os.sched_getscheduler(0)) in (os.SCHED_OTHER, os.SCHED_BATCH):
        nice, nanoseconds = os.getpriority(os.PRIO_PROCESS, 0), _LONG_NANOSECONDS * is_long
        wanted = _ATTRIBUTES.pack(_ATTRIBUTES.size, policy, 0, nice, 0, nanoseconds, 0, 0)
        _system_call(_SCHED_SETATTR, 0, wanted, 0)
