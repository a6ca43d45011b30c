"""An iterator that runs on a thread of its own."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """Keeps up to `depth` items ready. The thread is a daemon, since it may wait on a pipe for ever."""

    def __init__(self, items: Iterable[Item], depth: int) -> None:
        self._queue: queue.Queue[list[Item] | BaseException] = queue.Queue(depth)
        self._end: BaseException | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._read, args=[items], daemon=True)
        self._thread.start()

    def take(self, timeout: float | None, most: int = 64) -> list[Item] | None:
        """The items that are ready, after waiting so long for one; None at the end."""
        items: list[Item] = []
        with suppress(queue.Empty):
            while self._end is None and len(items) < most:
                taken = self._queue.get(timeout=0 if items else timeout)
                items, self._end = (items + taken, None) if isinstance(taken, list) else (items, taken)
        if items or self._end is None:
            return items
        if isinstance(self._end, StopIteration):
            return None
        raise self._end

    def __iter__(self) -> Iterator[Item]:
        with closing(self):
            while (items := self.take(None, 1)) is not None:
                yield from items

    def close(self) -> None:
        self._is_closed = True
        with suppress(queue.Empty):
            while True:
                self._queue.get_nowait()
        self._thread.join(0.2)

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                self._queue.put([item])
                if self._is_closed:
                    return
            self._queue.put(StopIteration())
        except BaseException as error:  # a panic in polars is no Exception
            self._queue.put(error)
