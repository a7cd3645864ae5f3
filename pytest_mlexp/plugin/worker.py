"""An xdist worker: its link to the controller's scheduler, and its help once its tests are done."""

from __future__ import annotations

import contextlib
import itertools
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Generator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.plugin import startup
from pytest_mlexp.plugin.base.checkout import Checkout
from pytest_mlexp.schedule.messages import RELEASED, Batch, Help, Leave
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.schedule.transport import Transport


class ChannelLink:
    """A worker's end of its channel to the controller.

    Each question has a number, and its asker waits on a queue of its own for the reply with that
    number. Messages are pickled, since execnet itself carries only small builtins.
    """

    def __init__(self, channel: Any) -> None:
        self.released = threading.Event()
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[bytes | None]] = {}
        self._closed = False
        self._held: list[bytes] = []
        self._sending = threading.Lock()
        channel.setcallback(self._receive, endmarker=None)

    def hold(self, message: Any) -> None:
        content = pickle.dumps(message)
        with self._sending:
            self._held.append(content)

    def send(self, message: Any, number: int | None = None) -> None:
        content = pickle.dumps(message)
        with self._sending:
            contents, self._held = [*self._held, content], []
            try:
                self._channel.send((number, contents))
            except OSError:
                raise KeyboardInterrupt("the controller has gone") from None

    def ask(self, message: Any) -> Any:
        number = next(self._numbers)
        box = self._waiting[number] = queue.SimpleQueue()
        try:
            self.send(message, number)
            content = None if self._closed else box.get()
        finally:
            del self._waiting[number]  # a reply that comes after a timeout is dropped
        if content is None:
            raise KeyboardInterrupt("the controller has gone")
        answer = pickle.loads(content)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _receive(self, item: tuple[int, bytes] | None) -> None:
        if item is None:
            self._closed = True
            for box in list(self._waiting.values()):
                box.put(None)
        if item is None or item[0] == RELEASED:
            self.released.set()
        elif waiting := self._waiting.get(item[0]):
            waiting.put(item[1])


class XdistWorker:
    """The plugin in an xdist worker. The controller has the scheduler, and writes all results."""

    def __init__(self, config: pytest.Config) -> None:
        given = config.workerinput["mlexp"]  # type: ignore[attr-defined]
        self.settings: Settings = pickle.loads(given["settings"])
        self.checkout: Checkout | None = pickle.loads(given["checkout"])
        self.link = ChannelLink(given["channel"])
        self._config = config
        self._given = given

    @cached_property
    def transport(self) -> Transport | None:
        from pytest_mlexp.schedule.transport import Transport

        folder = self._given["folder"]
        if not self._given["company"]:
            return None
        return Transport(self.link, Path(folder) if folder else None)

    @cached_property
    def _store(self) -> Any:
        from pytest_mlexp.store import Store

        store = Store(self._given["database"], create=False)
        self._config.add_cleanup(store.close)
        return store

    def store(self) -> Any:
        return self._store

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            outcome = yield
            if not (session.shouldfail or session.shouldstop):
                if self._given["company"] and "sklearn" in sys.modules:
                    _ = self._fit  # load the fitting code while the others plan
                # In a thread, so that a fit which nobody wants any more cannot hold up the run.
                threading.Thread(target=self._help, name="mlexp-helper", daemon=True).start()
                self.link.released.wait()
            return outcome
        finally:
            with contextlib.suppress(KeyboardInterrupt):
                self.link.send(Leave())

    @cached_property
    def _fit(self) -> Callable[[Batch], None]:
        with startup.lasting_imports():
            from pytest_mlexp.fingerprint import set_root
            from pytest_mlexp.schedule.workers.process import ProcessWorker
            from pytest_mlexp.schedule.workers.xdist import help_with

        assert self.transport is not None
        set_root(self._config.rootpath)
        return partial(help_with, self.link, self.transport, ProcessWorker())

    def _help(self) -> None:
        try:
            while True:
                batch = self.link.ask(Help())
                self._fit(batch)
        except BaseException:  # leaving puts the batch back in the queue, so nothing is lost
            self.link.released.set()
