"""From a path or URL to a database, without ever repeating a password."""

import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from pytest_mlexp.errors import StoreError
from pytest_mlexp.secrecy import without_credentials
from pytest_mlexp.store.backends.database import Database
from pytest_mlexp.store.backends.sqlite import SQLite

# One slash is enough, since Path() folds the two; one letter would be a Windows drive.
_SCHEME = re.compile(r"([A-Za-z][\w+]+):/")
_BARE_AT = re.compile(r"@.*@|[?&]password=.*@")
_POSTGRES = ("postgresql", "postgres", "postgresql+psycopg")


def is_url(location: str | Path) -> bool:
    return _SCHEME.match(str(location)) is not None


def connect(location: str | Path, *, create: bool) -> Database:
    if not is_url(location):
        return SQLite(Path(location), create=create)
    url = _parse(str(location))
    if url.drivername == "sqlite" and url.database:
        return SQLite(Path(url.database), create=create)
    if url.drivername not in _POSTGRES:
        raise StoreError(
            f"Cannot use a {url.drivername}:// database. Give a file's path or a postgresql:// URL."
        )
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    label = without_credentials(address, keep_user=True)
    try:
        from pytest_mlexp.store.backends.postgres import Postgres
    except ImportError:
        raise StoreError(
            f"{label} needs the PostgreSQL driver: install pytest-mlexp with its `postgres` extra, "
            "or run `pip install 'psycopg[binary]'`."
        ) from None
    return Postgres(url, label)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # After a bare @ in a password, the rest of the password would be shown as the host.
    if url is None or (url.drivername != "sqlite" and _BARE_AT.search(text)):
        raise StoreError(
            "Cannot read the database URL. Write it as postgresql://user:password@host:port/name, "
            "with any other @ as %40."
        )
    return url
