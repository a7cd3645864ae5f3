"""What a Lab works with: its run's settings, its link to the scheduler, and the database."""

from __future__ import annotations

import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_mlexp.errors import UsageError
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.schedule.coordinator import Coordinator, DirectLink
from pytest_mlexp.schedule.messages import Link
from pytest_mlexp.schedule.progress import Progress
from pytest_mlexp.schedule.provenance import describe_run
from pytest_mlexp.schedule.recorder import Recorder
from pytest_mlexp.schedule.transport import Transport
from pytest_mlexp.schedule.workers.pool import make_pool
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.store import Store


class Session:
    """One process's part in a run. Under pytest, the plugin records the run and shows its progress.

    It ends at `close()`, at exit, or when its resolver is dropped, which results also hold.
    """

    def __init__(
        self,
        settings: Settings,
        link: Link,
        store: Callable[[], Store],
        transport: Transport | None = None,
    ) -> None:
        self.resolver = Resolver(
            settings, link, Planner(settings), make_pool(settings, link), transport
        )
        self.store = store
        self._closing = ExitStack()
        self._closing.callback(self.resolver.pool.close)
        self._close = weakref.finalize(self.resolver, _close, self._closing, self.resolver.process)

    def reading(self) -> AbstractContextManager[Link]:
        """Surround one call that only reads."""
        return self.resolver.linked()

    @contextmanager
    def fitting(self) -> Iterator[Planner]:
        """Surround one call that may fit."""
        if not self._close.alive:
            raise UsageError("This Lab is closed. Make a new one.")
        with self.reading(), globals_restored(covering=True):
            yield self.resolver.planner

    def close(self, error: BaseException | None = None) -> None:
        self._close()


class ScriptSession(Session):
    """A whole run outside pytest. It warns of what a pytest run would say in its summary."""

    def __init__(self, settings: Settings, database: str | Path, root: Path) -> None:
        from pytest_mlexp.store import Store

        recorder = self.recorder = Recorder(Store(database), lambda: describe_run(settings, root))
        self._coordinator = Coordinator(recorder, {})
        super().__init__(settings, DirectLink(self._coordinator), lambda: recorder.store)
        self._closing.callback(recorder.store.close)  # the last to be added runs first
        self._closing.callback(_warn, recorder)
        self._closing.callback(recorder.finish, "finished")

    @contextmanager
    def reading(self) -> Iterator[Link]:
        with super().reading() as link:
            try:
                yield link
            finally:
                self.recorder.store.flush()
                _warn(self.recorder)

    @contextmanager
    def fitting(self) -> Iterator[Planner]:
        with super().fitting() as planner, ExitStack() as stack:
            if sys.stderr.isatty():
                stack.callback(Progress(self._coordinator, sys.stderr).stop)
            yield planner

    def close(self, error: BaseException | None = None) -> None:
        if error and os.getpid() == self.resolver.process:
            self.recorder.finish("error" if isinstance(error, Exception) else "interrupted")
        super().close()


def _close(closing: ExitStack, process: int) -> None:
    if os.getpid() == process:  # a forked copy must not end its parent's run
        closing.close()


def _warn(recorder: Recorder) -> None:
    for note in recorder.take_notes():
        warnings.warn(note, stacklevel=3)
