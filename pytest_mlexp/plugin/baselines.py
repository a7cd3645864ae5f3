"""The baseline files beside the tests. Only the controller reads and writes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pytest_mlexp.errors import UsageError

SUFFIX = ".baseline.jsonl"


class Baselines:
    """Collects the entries that tests propose, and writes each file once, when the run ends."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._proposed: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)

    def read(self, module: str) -> tuple[str, bytes | None]:
        name = str(PurePosixPath(module).with_suffix(SUFFIX))
        try:
            return name, (self._root / name).read_bytes()
        except FileNotFoundError:
            return name, None
        except OSError as error:
            raise UsageError(f"Cannot read the baseline {name}: {error.strerror}.") from None

    def propose(self, module: str, entries: Sequence[Mapping[str, Any]]) -> None:
        self._proposed[module] += entries

    def write(self, say: Callable[[str], None]) -> None:
        """Write each file that has proposed entries, and give `say` a line for the summary."""
        for module, entries in sorted(self._proposed.items()):
            from pytest_mlexp.claims.gate.baseline import updated

            name, existing = self.read(module)
            draft = self._root / f"{name}.new"
            try:
                draft.write_bytes(updated(existing, entries))
                draft.replace(self._root / name)
            except OSError as error:
                draft.unlink(missing_ok=True)
                raise UsageError(f"Cannot write the baseline {name}: {error.strerror}.") from None
            say(f"wrote the baseline {name}; commit it")
