"""Prompt termination on a signal, even during compilation or a long factorisation."""

import os
import signal
import socket
import sys
import threading
import time

from subnyq.cli.terminal import SHOW_CURSOR, print_error
from subnyq.io.filesystem import remove_temporary_paths

INTERRUPTED = 130

# Job schedulers send SIGTERM, a closed terminal SIGHUP, and Ctrl-Break on Windows SIGBREAK.
_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
_GRACE_SECONDS = 0.7
_signal_received = threading.Event()
_message_printed = threading.Lock()


def install_signal_handlers(*, force_exit: bool) -> None:
    """Make the termination signals raise KeyboardInterrupt, as Ctrl-C does.

    Python handles signals only between bytecodes. With `force_exit`, a thread also waits for them,
    and ends the process if it has not exited within a grace period.
    """
    for number in _TERMINATION_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    if not force_exit:
        return
    read_socket, write_socket = socket.socketpair()
    write_socket.setblocking(False)
    signal.set_wakeup_fd(write_socket.detach())
    threading.Thread(target=_exit_after_signal, args=(read_socket,), daemon=True).start()


def was_interrupted() -> bool:
    """Return whether a signal arrived; libraries can convert or suppress KeyboardInterrupt."""
    return _signal_received.is_set()


def print_interrupted() -> None:
    if not _signal_received.is_set() or _message_printed.acquire(blocking=False):
        print_error("interrupted")


def _exit_after_signal(read_socket: socket.socket) -> None:
    while read_socket.recv(1)[0] not in (signal.SIGINT, *_TERMINATION_SIGNALS):
        pass
    _signal_received.set()
    sys.unraisablehook = lambda _: None  # the compiler's callbacks would print a traceback
    time.sleep(_GRACE_SECONDS)
    try:
        remove_temporary_paths()
        print_interrupted()
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)
    finally:  # writing fails if the terminal has closed
        os._exit(INTERRUPTED)
