"""Starting the base's process, and speaking with it."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.plugin.base.protocol import Pipe, Refusal, Relay
from pytest_mlexp.schedule.messages import Link, Withdraw
from pytest_mlexp.secrecy import mask

_LAST_LINES = 25


class BaseFailure(UsageError):
    """The base's process could not do what it was asked."""


class BaseProcess:
    """A pytest in the base's files. It speaks to the coordinator only while it is being asked."""

    def __init__(self, folder: Path) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTEST_XDIST_", "PYTEST_CURRENT_TEST"))
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._pipe = Pipe(self._process.stdout, self._process.stdin)

    @property
    def is_alive(self) -> bool:
        return not self._log.closed

    def ask(self, message: object, link: Link) -> Any:
        """Return the reply. Meanwhile, pass its messages for the coordinator along the link."""
        try:
            self._pipe.send(message)
            while isinstance(reply := self._pipe.receive(), Relay):
                if reply.is_question:
                    self._pipe.send(link.ask(reply.message))
                else:
                    link.send(reply.message)
        except BaseException as error:  # a time limit too: the exchange cannot be taken up again
            output = self.close()
            link.send(Withdraw())
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise BaseFailure(f"Its process ended. Its last output:\n{output}") from None
            raise
        if isinstance(reply, Refusal):
            raise BaseFailure(reply.text)
        return reply

    def close(self) -> str:
        """End the process, and return the end of what it printed."""
        if not self.is_alive:
            return ""
        self._process.kill()
        with suppress(OSError), self._process:
            pass  # this closes the pipes, and waits
        with self._log:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
        return mask("\n".join(lines[-_LAST_LINES:]))
