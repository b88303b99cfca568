"""Turns SIGTERM and Ctrl-C into a request, which the loop answers where it is safe to."""

import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

_SIGNALS = signal.SIGTERM, signal.SIGINT


class Dropped(BaseException):
    """Ends a step or a validation early, because of a stop request."""


class StopRequest:
    """A block in which a signal is only noted, in `signal`.

    A second Ctrl-C acts at once. A second SIGTERM does not, since schedulers send several.
    """

    innermost: ClassVar["StopRequest | None"] = None

    def __init__(self, acknowledgement: str | None = None) -> None:
        """`acknowledgement` is printed the moment that a signal comes."""
        self.signal: int | None = None
        self._acknowledgement = acknowledgement
        self._drops_at_once = False
        self._undo = ExitStack()

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._undo.callback(setattr, StopRequest, "innermost", StopRequest.innermost)
            StopRequest.innermost = self
            for number in _SIGNALS:
                previous: Any = signal.signal(number, self._note)
                self._undo.callback(signal.signal, number, previous or signal.SIG_DFL)
            if self._acknowledgement:
                self._undo.enter_context(_acknowledging(self._acknowledgement))
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _note(self, number: int, _frame: object) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
        if self._drops_at_once:
            self._drops_at_once = False
            raise Dropped

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Wrap work of which nothing need be kept, so that a signal ends it wherever it is."""
        self._drops_at_once = True
        try:
            yield
        finally:
            self._drops_at_once = False

    def obey(self) -> None:
        """Leave, if asked to, with the exit status that the signal would have given."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal:
            raise SystemExit(128 + self.signal)


@contextmanager
def _acknowledging(message: str) -> Iterator[None]:
    """Print a message from another thread, since a handler waits for the backward pass to end."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def listen() -> None:
        while numbers := receiver.recv(1):
            if numbers[0] in _SIGNALS:
                print(f"\n{message}", file=sys.stderr, flush=True)
                return

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    previous = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        sender.shutdown(socket.SHUT_WR)
        listener.join()
        sender.close()
        receiver.close()
