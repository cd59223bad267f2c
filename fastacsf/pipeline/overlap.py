"""Threads that read ahead of, compute beside, and write behind the caller."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

Element = TypeVar("Element")


@contextmanager
def read_ahead(items: Iterable[Element], depth: int) -> Iterator[Iterator[Element]]:
    """Iterate over `items` while a thread produces the next few."""
    ready: queue.Queue[tuple[Element] | BaseException | None] = queue.Queue(depth)
    stopping = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if stopping.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def consume() -> Iterator[Element]:
        while (message := ready.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        stopping.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
        thread.join(timeout=1)  # it may be waiting on a pipe


def in_order(items: Iterable[Element | Future[Element]], depth: int) -> Iterator[Element]:
    """Each item, or its result. It takes further items while at most `depth` wait their turn."""
    waiting: deque[Element | Future[Element]] = deque()

    def with_failure_in_turn() -> Iterator[Element | Future[Element]]:
        try:
            yield from items
        except Exception as error:
            failed: Future[Element] = Future()
            failed.set_exception(error)
            yield failed

    def first() -> Element:
        item = waiting.popleft()
        return item.result() if isinstance(item, Future) else item

    for item in with_failure_in_turn():
        waiting.append(item)
        while waiting and (len(waiting) > depth or not _is_pending(waiting[0])):
            yield first()
    while waiting:
        yield first()


def _is_pending(item: object) -> bool:
    return isinstance(item, Future) and not item.done()


class Behind:
    """Runs calls in order on one thread, at most `depth` behind. After one fails, none follows."""

    def __init__(self, depth: int) -> None:
        self._depth, self._thread = depth, ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        self._failed = False

    def _run(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        if not self._failed:
            self._failed = True
            function(*arguments)
            self._failed = False

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        self._pending.append(self._thread.submit(self._run, function, arguments))
        while len(self._pending) > self._depth:
            self._pending.popleft().result()

    def __enter__(self) -> "Behind":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # Calls that are already queued still run, so that a finished part is never thrown away.
        self._thread.shutdown()
        while self._pending and kind is None:
            self._pending.popleft().result()
