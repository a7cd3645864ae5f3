"""The thread that owns the coordinator under xdist, and speaks with the workers."""

from __future__ import annotations

import contextlib
import pickle
import queue
import sys
import threading
import traceback
from typing import Any

from pytest_mlexp.errors import MlexpError
from pytest_mlexp.schedule.coordinator import Coordinator
from pytest_mlexp.schedule.messages import RELEASED, Call, Help, Leave

_JOIN = "join"


class Hub:
    """Queues the messages of all workers, so that one thread handles them in turn.

    If handling one fails, every open and later question gets that error, and no worker hangs.
    """

    def __init__(self) -> None:
        self.error: BaseException | None = None  # what broke the coordinator
        self._channels: dict[str, Any] = {}
        self._events: queue.SimpleQueue[tuple[str, Any] | None] = queue.SimpleQueue()
        self._asked: dict[str, set[int]] = {}
        self._refusal: BaseException | None = None
        self._thread: threading.Thread | None = None

    def connect(self, name: str, channel: Any) -> None:
        self._channels[name], self._asked[name] = channel, set()
        self._events.put((name, _JOIN))
        # The callback only enqueues: it runs in the thread that reads from that worker.
        channel.setcallback(lambda item: self._events.put((name, item)), endmarker=None)

    def disconnect(self, name: str) -> None:
        self._events.put((name, None))

    def start(self, coordinator: Coordinator) -> None:
        # A worker waits for each reply, and would do so for 5 ms whenever pytest's thread is busy.
        sys.setswitchinterval(min(sys.getswitchinterval(), 0.0005))
        self._thread = threading.Thread(
            target=self._serve, args=(coordinator,), name="mlexp-coordinator", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Handle what has arrived, then end every worker's wait."""
        if self._thread:
            self._events.put(None)
            self._thread.join()
        for channel in self._channels.values():
            with contextlib.suppress(OSError):
                channel.close()

    def _serve(self, coordinator: Coordinator) -> None:
        while event := self._events.get():
            name, item = event
            if isinstance(item, tuple) and item[0] is not None:
                self._asked[name].add(item[0])
            if self.error is None:
                try:
                    self._handle(coordinator, name, item)
                except Exception as error:
                    self.error = error
                    text = str(error) if isinstance(error, MlexpError) else traceback.format_exc()
                    self._refusal = MlexpError(f"The run cannot go on. {text}")
            if self.error is not None:
                for peer, numbers in self._asked.items():
                    for number in list(numbers):
                        self._reply(peer, number, self._refusal)

    def _handle(self, coordinator: Coordinator, name: str, item: Any) -> None:
        if item == _JOIN:
            coordinator.scheduler.join(name)
        elif item is None:
            self._pass_on(coordinator, name, None, Leave(died=True))
        else:
            number, contents = item  # only the last of the messages can be a question
            for content in contents:
                self._pass_on(coordinator, name, number, pickle.loads(content))

    def _pass_on(
        self, coordinator: Coordinator, name: str, number: int | None, message: Any
    ) -> None:
        try:
            coordinator.handle(name, message, lambda answer: self._reply(name, number, answer))
        except MlexpError as error:
            if not isinstance(message, Call):
                raise
            self._reply(name, number, error)
        if isinstance(message, Help | Leave):
            for helper in coordinator.scheduler.helpers_to_release:
                self._reply(helper, RELEASED, None)

    def _reply(self, name: str, number: Any, answer: Any) -> None:
        content = pickle.dumps(answer)
        self._asked[name].discard(number)
        with contextlib.suppress(OSError):  # it has died, and its end marker is on the way
            self._channels[name].send((number, content))
