"""Stops promptly on SIGTERM or Ctrl-C, keeping finished parts and removing drafts."""

import os
import signal
import sys
import threading
import time

from ..store.sealing import discard_all_drafts

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 3


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}; finished parts are kept")
        self.status = 128 + number


def _raise_stopped(number: int, _: object) -> None:
    for each in _SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise Stopped(number)


def _watch(wakeups: int) -> None:
    """Python runs handlers only between calls, and one kernel call or compilation can be long."""
    while (number := os.read(wakeups, 1)[0]) not in _SIGNALS:
        pass
    time.sleep(_GRACE_SECONDS)
    discard_all_drafts()
    stop = Stopped(number)
    print(f"fastacsf: {stop}", file=sys.stderr, flush=True)
    os._exit(stop.status)


def stop_on_signals() -> None:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in _SIGNALS:
        signal.signal(number, _raise_stopped)
    threading.Thread(target=_watch, args=(reader,), daemon=True).start()
