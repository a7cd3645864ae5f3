"""Turns of phrase that the terminal, the command line and the reports share."""


def counted(count: int, noun: str, *, grouping: str = ",") -> str:
    return f"{count:{grouping}} {noun}{'s' * (count != 1)}"


def last_line(message: str) -> str:
    """Return the line of a traceback that names the error."""
    return message.strip().rpartition("\n")[2]
