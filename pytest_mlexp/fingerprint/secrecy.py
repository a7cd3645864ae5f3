"""Keep passwords and the values of environment variables out of what is stored."""

import hashlib
import os
import re
from functools import lru_cache

# Shorter values, such as "1" or "true", occur in ordinary text by chance.
_SHORTEST_VALUE = 8
_SHORTEST_SECRET = 4
_PUBLIC_VARIABLES = ("PYTEST_", "USER", "LOGNAME")
_EACH_TEST = b"PYTEST_CURRENT_TEST"

_SECRET_WORD = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api)?key|credentials?|auth)"
_SECRET_NAME = re.compile(rf"password|secret|(?:^|_){_SECRET_WORD}$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_URL_CREDENTIALS = re.compile(r"://[^\s/]+@")
_SECRET_ENTRY = re.compile(
    rf"""((?<![a-z]){_SECRET_WORD}(?:=|['"]: ))('[^']*'|"[^"]*"|[^\s&,;'")]+)""", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and _SECRET_NAME.search(name) is not None


@lru_cache(maxsize=1024)
def slow_digest(text: str) -> str:
    """Return a digest from which a short secret is costly to guess."""
    data = text.encode(errors="backslashreplace")
    return hashlib.scrypt(data, salt=b"pytest-mlexp", n=2**13, r=8, p=1, dklen=16).hex()


def redact(name: str, text: str) -> str:
    """Return a parameter's text, or a digest in its place if it may hold a secret."""
    if text in ("None", "True", "False", "''", ""):
        return text
    if is_secret_name(name) or (len(text) >= _SHORTEST_SECRET and _holds_secret(text)):
        return f"<hidden {slow_digest(text)[:12]}>"
    return text


def scrub(text: str) -> str:
    """Mask passwords in free text, and put `${NAME}` for the value of a variable.

    A variable that holds a path is left alone, so that tracebacks stay readable.
    """
    for name, value in _environment():
        if value in text and (is_secret_name(name) or not os.path.isabs(value)):
            text = text.replace(value, f"${{{name}}}")
    text = _URL_PASSWORD.sub(r"\1***", text)
    return _SECRET_ENTRY.sub(r"\1***", text)


def _holds_secret(text: str) -> bool:
    if ("=" in text or ":" in text) and (
        _URL_CREDENTIALS.search(text) or _SECRET_ENTRY.search(text)
    ):
        return True
    return any(value in text for _, value in _environment())


def _environment() -> list[tuple[str, str]]:
    """Return the variables worth hiding, longest value first."""
    # Looking up the undecoded mapping is twenty times quicker than reading os.environ.
    return _worth_hiding(tuple({**vars(os.environ)["_data"], _EACH_TEST: None}.items()))


@lru_cache(maxsize=4)
def _worth_hiding(version: object) -> list[tuple[str, str]]:
    variables = [(name, value) for name, value in os.environ.items() if _hides(name, value)]
    return sorted(variables, key=lambda variable: -len(variable[1]))


def _hides(name: str, value: str) -> bool:
    if is_secret_name(name):
        return len(value) >= _SHORTEST_SECRET
    return len(value) >= _SHORTEST_VALUE and not name.startswith(_PUBLIC_VARIABLES)
