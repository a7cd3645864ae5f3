"""Finding the folder that pytest would take as its root, and the database that it would use."""

import configparser
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import DEFAULT_DATABASE
from pytest_mlexp.store.backends.location import is_url

# In pytest's order. A file named for pytest counts even without its section.
_SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def find_project() -> tuple[Path, str]:
    """Return the nearest folder with pytest's settings or a database, and its database."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        settings = _settings(folder)
        if settings is not None or (folder / DEFAULT_DATABASE).exists():
            location = str((settings or {}).get("mlexp_db") or DEFAULT_DATABASE)
            if is_url(location):
                return folder, location
            return folder, str(folder / Path(location).expanduser())
    return here, DEFAULT_DATABASE


def _settings(folder: Path) -> Mapping[str, Any] | None:
    for name, section in _SECTIONS.items():
        if (folder / name).is_file():
            settings = _section(folder / name, section)
            if settings is not None or "pytest" in name:
                return settings or {}
    return None


def _section(path: Path, section: str) -> Mapping[str, Any] | None:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix != ".toml":
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return parser[section] if parser.has_section(section) else None
        table = tomllib.loads(text)
    except (configparser.Error, ValueError):
        # The parser's message would quote the line, which may hold a password.
        raise UsageError(f"Cannot read {path}. Mend it, or name the database with --db.") from None
    for key in section.split("."):
        if key not in table:
            return None
        table = table[key]
    return table.get("ini_options", table)
