"""Put the difference between two sets of ingredients into words."""

from collections import defaultdict
from collections.abc import Mapping

_MOST_PHRASES = 6
_MOST_NAMES = 3
_LONGEST_VALUE = 30
_CAUSES = ("code:", "parameter:")
_PHRASES = {
    "state": "the algorithm's state",
    "data": "the data",
    "named files": "the files that X names",
    "file": "the file {}",
    "declared": "the declared input {}",
    "log": "the file {}",
    "settings": "the {} settings",
    "exists": "the file {}",
    "listing": "the folder {}",
    "cwd": "the working directory",
    "env": "the variable {}",
}


def changed_names(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def describe_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return a few short phrases, such as "features.py (_clip)" and "max_depth (3 -> 5)"."""
    changed = changed_names(old, new)
    if any(name.startswith(_CAUSES) and name in old and name in new for name in changed):
        # What is newly reached, or no longer, follows from that edit.
        changed = [name for name in changed if name in old and name in new]
    if any(name.startswith(_CAUSES) for name in changed):
        changed = [name for name in changed if name != "state"]
    code: defaultdict[str, list[str]] = defaultdict(list)
    others = []
    for name in changed:
        kind, _, subject = name.partition(":")
        if kind == "code":
            file, _, definition = subject.partition(":")
            code[file].append(definition.rpartition("<locals>.")[2])
        else:
            others.append(_phrase(kind, subject, old.get(name), new.get(name)))
    files = [f"{file} ({', '.join(_first(names, _MOST_NAMES))})" for file, names in code.items()]
    return _first(files + others, _MOST_PHRASES)


def _phrase(kind: str, subject: str, old: str | None, new: str | None) -> str:
    if (kind, subject) == ("env", "*"):
        return "the environment"
    if kind in _PHRASES:
        return _PHRASES[kind].format(subject)
    name = {"config": f"scikit-learn's {subject}", "seed": "the seed"}.get(kind, subject or kind)
    values = [value or "unset" for value in (old, new)]
    if any(len(value) > _LONGEST_VALUE or value.startswith("<") for value in values):
        return name
    return f"{name} ({values[0]} -> {values[1]})"


def _first(phrases: list[str], limit: int) -> list[str]:
    phrases = list(dict.fromkeys(phrases))
    if len(phrases) <= limit:
        return phrases
    return [*phrases[: limit - 1], f"{len(phrases) - limit + 1} more"]
