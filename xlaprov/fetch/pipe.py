"""Handing bytes from one thread to another in bounded memory."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator


class Pipe:
    """One thread puts and then closes; one takes, and may abandon the pipe at any time."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._chunks: deque[bytes] = deque()
        self._held = 0
        self._closed = False
        self._abandoned = False
        self._failure: BaseException | None = None
        self._changed = threading.Condition(threading.Lock())

    def put(self, chunk: bytes) -> bool:
        """Waits for room. False means that nobody is taking any more."""
        with self._changed:
            while self._held >= self._capacity and not self._abandoned:
                self._changed.wait()
            if chunk and not self._abandoned:
                self._chunks.append(chunk)
                self._held += len(chunk)
                self._changed.notify()
            return not self._abandoned

    def close(self, failure: BaseException | None = None) -> None:
        """The taker gets what is waiting, and then the end or `failure`."""
        with self._changed:
            self._closed, self._failure = True, failure
            self._changed.notify()

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._chunks.clear()
            self._changed.notify_all()

    def take(self, seconds: float | None = None) -> bytes:
        """Empty at the end. Raises TimeoutError if nothing comes in time."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._chunks or self._closed, seconds):
                raise TimeoutError
            if self._chunks:
                chunk = self._chunks.popleft()
                self._held -= len(chunk)
                self._changed.notify()
                return chunk
        if self._failure:
            raise self._failure
        return b""

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.take, b"")
