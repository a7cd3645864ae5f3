"""The base's process: pytest in the base's files, doing what today's process asks."""

import os

import pytest

from pytest_mlexp.plugin.base.imports import BaseImports
from pytest_mlexp.plugin.base.protocol import Pipe, StartBase
from pytest_mlexp.plugin.base.serving import BaseTests


def main() -> None:
    # The tests must neither read nor write the connection, so it moves off the standard streams.
    pipe = Pipe(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    start: StartBase = pipe.receive()
    imports = BaseImports(start.checkout)
    imports.install(start.path, start.root)
    pytest.main(start.arguments, plugins=[BaseTests(pipe, start, imports)])


if __name__ == "__main__":
    main()
