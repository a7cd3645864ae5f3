"""Turns of phrase that the terminal, the command line and the reports share."""

import re
import shlex
import sys
from collections.abc import Iterable


def counted(count: int, noun: str, *, grouping: str = ",") -> str:
    """Return a number with its noun, such as "1 fold" or "1,200 folds"."""
    return f"{count:{grouping}} {noun}{'s' * (count != 1)}"


def last_line(message: str) -> str:
    """Return the line of a traceback that names the error."""
    return message.strip().rpartition("\n")[2]


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, which a terminal would obey and XML does not allow."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def command_line(words: Iterable[str]) -> str:
    """Return a command that a user can paste into this system's shell."""
    return " ".join(word if re.fullmatch(r"[\w+=:./-]+", word) else quoted(word) for word in words)


def quoted(word: str) -> str:
    """Quote a command's argument, in double quotes if possible: cmd.exe knows no others."""
    if sys.platform != "win32":
        return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
    # Windows halves the backslashes before a quote. cmd.exe expands %NAME% even inside quotes.
    word = re.sub(r'(\\+)(?=["%]|\Z)', r"\1\1", word)
    return '"' + word.replace('"', '""').replace("%", '"^%"') + '"'
