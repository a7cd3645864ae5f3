"""What is secret, and how it is kept out of all that is stored or printed.

A secret is known by its name (`password=`), by its form (a URL's password, a bearer token), or as
the value of an environment variable. Names and parameters get a digest in its place, so that two
secrets stay apart. Messages get a mask.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from pytest_mlexp._compat.environ import environment_version

MASK = "***"

# Shorter values, such as "1" or "true", occur in ordinary text by chance.
_SHORTEST_VALUE = 8
_SHORTEST_SECRET = 4
_SHORTEST_IN_A_NAME = 6
_SHORTEST_TOKEN = 16
_PUBLIC_VARIABLES = ("PYTEST_", "USER", "LOGNAME")

# These three read a name in snake case.
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|credential|api_?key|access_?key|private_?key)s?(?:_|$)"
    r"|token$|(?:^|_)(?:pwd|pass|key|auth|authorization|creds|cookies?|sig|signature)$"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|folder|name|id|env|var|column|col|field|length|len|pattern|type)s?$"
)
_OFTEN_ORDINARY = re.compile(
    r"(?:^|__)key$|(?:^|_)(?:sig|signature)$"
    r"|(?:^|_)(?:sort|primary|foreign|join|merge|partition|group|index|id|row|column|label|target"
    r"|feature|text|input|output|data|batch|layer|split|time|cache|object|s|hdf|metric)_key$"
    r"|(?:^|_)(?:pad|eos|bos|unk|oov|mask|cls|sep|start|end|stop|max|min|per)_token$"
    r"|(?:^|_)(?:low|high|band|single|one|two|first|second|forward|backward)_pass$"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RANDOM = re.compile(r"\d[A-Za-z]+\d[A-Za-z]|[A-Za-z\d]{24}")

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
# name=, 'name': , a header's "Name: ", or the first half of the pair ('name', 'value').
# pytest's --showlocals pads a name with spaces before its equals sign.
_ENTRY = re.compile(
    r"""(?<![\w-])([\w-]++)(?:=(?!=)|\ ++=\ (?=b?['"])|\\?['"]:\ ?|(?P<header>:\ ))"""
    rf"""|\(['"]([\w-]++)['"],\ (?={_QUOTED}\))"""
)
_VALUE = re.compile(
    rf"""b?{_QUOTED}|(?P<opening>[\w.]*+[(\[{{])"""
    r"""|(?:(?:Bearer|Basic|Token)\ )?['"]?(?:(?![&;][\w-]+=|[,;)\]}]++(?:[\s'"]|$))[^\s'"])+"""
)
_BRACKET = re.compile(rf"{_QUOTED}|[()\[\]{{}}]")
_NO_SECRET = re.compile(r"""['"]?(?:None|True|False|\d+\.\d+|\*\*\*|<hidden.*|\$\{\w+\}|)['"]?""")
_FORMS = re.compile(
    r"""://[^\s/:@]*:(?!\*\*\*@|<hidden\ )([^\s/]+|(?!\d+/)[^\s@'"]{1,256}+)@  # a URL's password
    |https?://([^\s/:@*]+)@  # a token in place of the user
    |\bBearer\ ((?=[\w.~+/-]*\d|[\w.~+/-]{16})[\w.~+/=-]+)
    |\b((?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza)(?=[\w-]*[A-Z])[\w-]{20,}
        |A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)  # tokens that announce themselves
    |(-----BEGIN[A-Z\ ]*PRIVATE\ KEY-----[^-]+)""",
    re.VERBOSE,
)
_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]")

# The secrets met in names and parameters, which a message may repeat with nothing to mark them.
_met: set[str] = set()


class _Variable(NamedTuple):
    name: str
    value: str
    certain: bool  # it is a secret wherever it occurs, and not only something private


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Say whether a parameter, option or variable of this name may hold a secret."""
    words = _snake_case(name)
    if name in ("PWD", "OLDPWD") or _ABOUT_A_SECRET.search(words):
        return False
    return _SECRET_NAME.search(words) is not None


@lru_cache(maxsize=1024)
def slow_digest(text: str) -> str:
    """Return a digest from which a short secret is costly to guess."""
    data = text.encode(errors="backslashreplace")
    return hashlib.scrypt(data, salt=b"pytest-mlexp", n=2**13, r=8, p=1, dklen=16).hex()


def conceal(text: str) -> str:
    """Return a name with a digest for each secret in it.

    >>> conceal("load(url='postgresql://me:hunter2@db/x', key='name')")  # doctest: +ELLIPSIS
    "load(url='postgresql://me:<hidden ...>@db/x', key='name')"
    """
    text = _replace_marked(text, _hide)
    for variable in _environment():
        if variable.certain and variable.value in text:
            text = _replace(text, variable.value, _hide(variable.value))
    return text


def redact_level(name: str, text: str) -> str:
    """Return a factor's level or an option's value, or a digest if it holds a secret.

    It identifies a result on every machine, so an ordinary variable that equals it has no say.
    """
    if _is_secret(name, text) or conceal(text) != text:
        return _hide(text)
    return text


def redact(name: str, text: str) -> str:
    """Return a parameter's text, or a digest if it holds a secret or any variable's value."""
    is_trivial = len(text) < _SHORTEST_SECRET or text in ("None", "True", "False")
    if is_trivial and not is_secret_name(name):  # as most parameters are
        return text
    level = redact_level(name, text)
    if level == text and _mask_variables(text) != text:
        return _digest(text)
    return level


def scrub(text: str) -> str:
    """Mask the secrets in a message, and put `${NAME}` for the value of a variable."""
    return mask(_mask_variables(text))


def mask(text: str) -> str:
    """Mask the secrets in a message, and leave the values of ordinary variables."""
    return mask_known(_replace_marked(text, lambda secret: MASK))


def mask_known(text: str) -> str:
    """Mask only secrets whose values are known, as suits code: there `token=token` is none."""
    certain = [variable.value for variable in _environment() if variable.certain]
    present = [secret for secret in (*_met, *certain) if secret in text]
    for secret in sorted(present, key=len, reverse=True):
        text = _replace(text, secret, MASK)
    return text


def without_credentials(address: str, *, keep_user: bool = False) -> str:
    """Return a server's address without its password and its query, which may hold one."""
    conceal(address)  # a driver's error may repeat them
    user = r"\1@" if keep_user else ""
    return re.sub(r"(?:^|(?<=//))([^/:]*)[^/]*@", user, address).partition("?")[0]


def _snake_case(name: str) -> str:
    return "__".join("_".join(_WORD.findall(part)).lower() for part in name.split("__"))


def _is_secret(name: str, value: str) -> bool:
    if not is_secret_name(name) or _NO_SECRET.fullmatch(value):
        return False
    return not _OFTEN_ORDINARY.search(_snake_case(name)) or _looks_random(value)


def _looks_random(value: str) -> bool:
    """Tell "9f2c4e7a" from "user_id" and from a file's name."""
    return _RANDOM.search(value) is not None and not re.search(r"\.[a-z]\w{0,6}\W?$", value)


def _digest(text: str) -> str:
    return f"<hidden {slow_digest(text)[:12]}>"


def _hide(secret: str) -> str:
    """Return the digest that stands for a secret, and remember what to mask in messages."""
    parts = [secret[start:end] for start, end in _marked(secret)] or [secret]
    for part in parts:
        for text in [quoted[1:-1] for quoted in re.findall(_QUOTED, part)] or [part]:
            spellings = text, unquote(text), text.removeprefix("Bearer ")
            _met.update(each for each in spellings if len(each) >= _SHORTEST_IN_A_NAME)
    return _digest(secret)


def _replace(text: str, value: str, substitute: str) -> str:
    """Replace a value. One that is a plain word is left alone inside a longer word or a path."""
    if not re.fullmatch(r"[\w.-]+", value) or _looks_random(value):
        return text.replace(value, substitute)
    return re.sub(rf"(?<![\w/\\]){re.escape(value)}(?![\w/\\])", lambda _: substitute, text)


def _replace_marked(text: str, substitute: Callable[[str], str]) -> str:
    pieces, done = [], 0
    for start, end in _marked(text):
        if start >= done:
            pieces += [text[done:start], substitute(text[start:end])]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _marked(text: str) -> list[tuple[int, int]]:
    """Return where the text has secrets that their names or their forms give away."""
    forms = [form.span(form.lastindex or 0) for form in _FORMS.finditer(text)]
    return sorted([*forms, *_entries(text)], key=lambda span: (span[0], -span[1]))


def _entries(text: str) -> Iterator[tuple[int, int]]:
    hidden = 0
    for entry in _ENTRY.finditer(text):
        name, start = entry[1] or entry[3], entry.end()
        if start < hidden or not is_secret_name(name) or not (found := _VALUE.match(text, start)):
            continue
        end = _closing(text, start) if found["opening"] else found.end()
        value = text[start:end]
        if entry["header"]:  # in "Invalid token: expected a number", a colon is only prose
            secret = _is_secret(name, value) and not value.isalpha()
        elif text[entry.start() - 1 : entry.start()] in ("?", "&"):  # a URL's query
            secret = not _NO_SECRET.fullmatch(value)
        else:
            secret = _is_secret(name, value)
        if secret:
            hidden = end
            yield start, end


def _closing(text: str, start: int) -> int:
    """Return the end of the bracketed value that begins here."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += (bracket[0] in "([{") - (bracket[0] in ")]}")
        if depth == 0:
            return bracket.end()
    return len(text)


def _mask_variables(text: str) -> str:
    for name, value, _ in _environment():
        if value in text:
            text = _replace(text, value, f"${{{name}}}")
    return text


def _environment() -> list[_Variable]:
    """Return the variables worth hiding, longest value first."""
    return _worth_hiding(environment_version())


@lru_cache(maxsize=4)
def _worth_hiding(version: object) -> list[_Variable]:
    variables = [each for pair in os.environ.items() for each in _read_variable(*pair)]
    return sorted(variables, key=lambda variable: -len(variable.value))


def _read_variable(name: str, value: str) -> Iterator[_Variable]:
    if name.startswith(_PUBLIC_VARIABLES) and not is_secret_name(name):
        return
    # A key in base64 may begin with a slash, so under a secret's name a path has to exist.
    if _is_secret(name, value):
        if len(value) >= _SHORTEST_SECRET and not (_PATH.match(value) and os.path.exists(value)):
            yield _Variable(name, value, _is_distinctive(value))
    elif len(value) >= _SHORTEST_VALUE and not (_PATH.match(value) or os.path.exists(value)):
        is_token = len(value) >= _SHORTEST_TOKEN and re.fullmatch(r"[\w+=-]+", value)
        yield _Variable(name, value, bool(is_token) and _looks_random(value))
        for start, end in _marked(value):  # such as the password in DATABASE_URL
            if _is_distinctive(value[start:end]):
                yield _Variable(name, value[start:end], True)


def _is_distinctive(value: str) -> bool:
    """A test server's password, such as "postgres", must not rename a dataset of that name."""
    is_word = value.isalpha() and value.islower() and len(value) < _SHORTEST_TOKEN
    return len(value) >= _SHORTEST_IN_A_NAME and not is_word
