"""The `mlexp` command."""

import os
import sys
from collections.abc import Sequence

from pytest_mlexp.cli.output import say
from pytest_mlexp.cli.parser import build_parser
from pytest_mlexp.errors import MlexpError
from pytest_mlexp.secrecy import mask


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. The status is 0, or 1 if a replay differs, or 2 after an error."""
    # On Windows a pipe would get cp1252, which lacks most of the world's letters.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    options = build_parser().parse_args(argv)
    # Imported late, so that --help and a mistyped option are answered at once.
    from pytest_mlexp.cli.commands import dispatch

    try:
        status = dispatch(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MlexpError, OSError) as error:
        say(*mask(f"mlexp: {error}").split("\n"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
