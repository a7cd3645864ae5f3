"""The baseline file: JSON Lines, with a header and then one line an entry.

Each line stands alone, so a diff shows which entries moved and damage to one spares the rest.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Level

FORMAT = 2
_HEADER = "mlexp_baseline_format"
_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>")
_FIELDS = {
    "test": str,
    "algorithm": str,
    "dataset": str,
    "factors": dict,
    "metric": str,
    "seed": int,
    "data": str,
    "splits": str,
    "ingredients": dict,
    "scores": list,
}
_OPTIONAL: dict[str, Any] = {
    "identity": str,
    "rows": str,
    "pooled_mean": int | float,
    "pooled": bool,
}
REPLACES = "replaces"  # in a proposed entry: the test's former name, whose entry is to go


class BaselineKey(NamedTuple):
    test: str  # the node id without its file, which the baseline lies beside; or a fixture
    algorithm: str
    dataset: str
    factors: str  # JSON
    metric: str


@dataclass(frozen=True, kw_only=True)
class BaselineEntry:
    key: BaselineKey
    seed: int
    data: str
    splits: str
    ingredients: Mapping[str, str]
    scores: Sequence[float]
    identity: str | None = None  # the metric's; format 1 did not record it
    rows: str | None = None  # a digest of the targets, weights and groups; not in format 1
    pooled_mean: float | None = None  # for a metric that a later run may have to pool
    pooled: bool = False  # whether `scores` are pooled

    @property
    def mean(self) -> float:
        return math.fsum(self.scores) / len(self.scores)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.key._asdict(),
            "factors": json.loads(self.key.factors),
            "mean": float(f"{self.mean:.6g}"),  # for reviewers
            **{name: value for name in _OPTIONAL if (value := getattr(self, name)) is not None},
            "seed": self.seed,
            "data": self.data,
            "splits": self.splits,
            "ingredients": dict(sorted(self.ingredients.items())),
            "scores": list(self.scores),
        }


def key_of(
    test: str, algorithm: str, dataset: str, factors: Mapping[str, Level], metric: str
) -> BaselineKey:
    return BaselineKey(test, algorithm, dataset, json.dumps(dict(factors), sort_keys=True), metric)


def shortened(scores: Iterable[float]) -> list[float]:
    """Round scores to what the file keeps, which also hides last-digit noise between machines."""
    return [float(f"{score:.9g}") for score in scores]


@lru_cache(maxsize=16)  # every gate of a module reads the one file
def read(content: bytes, file: str, *, salvage: bool = False) -> Mapping[str, list[BaselineEntry]]:
    """Return a file's entries by test. Damage raises UsageError, unless the rest is salvaged."""
    require_known_format(content, file)
    entries, problems = _salvage(content)
    if problems and not salvage:
        conflict = any(line.startswith(_CONFLICT_MARKERS) for line in content.splitlines())
        problem = "has an unresolved merge conflict" if conflict else f"is damaged: {problems[0]}"
        raise UsageError(
            f"The baseline file {file} {problem}. Repair it or restore it from version control. "
            "Or run with --mlexp-update-baseline, which records today's scores and keeps what is "
            "intact of the other tests' entries."
        )
    by_test: dict[str, list[BaselineEntry]] = {}
    for key, entry in entries.items():
        by_test.setdefault(key.test, []).append(entry)
    return by_test


def require_known_format(content: bytes | None, file: str) -> None:
    """Refuse a file from a newer version, which must be neither guessed at nor overwritten."""
    for line in (content or b"").splitlines():
        version = _version(line)
        if version is not None and version > FORMAT:
            raise UsageError(
                f"The baseline file {file} has format {version}, and this version of pytest-mlexp "
                f"reads up to format {FORMAT}. Upgrade pytest-mlexp."
            )


def updated(existing: bytes | None, entries: Sequence[Mapping[str, Any]]) -> bytes:
    """Return a file in which the tests that proposed these entries have them and no others.

    Other tests keep their entries, as far as those are intact.
    """
    require_known_format(existing, "to be updated")
    proposed = {entry.key: entry for entry in map(_entry, entries)}
    tests = {key.test for key in proposed}
    old, _ = _salvage(existing or b"")
    for fields in entries:
        if REPLACES in fields:
            old.pop(_entry(fields).key._replace(test=fields[REPLACES]), None)
    merged = {key: entry for key, entry in old.items() if key.test not in tests} | proposed
    lines = [{_HEADER: FORMAT}, *(merged[key].as_json() for key in sorted(merged))]
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()


def _salvage(content: bytes) -> tuple[dict[BaselineKey, BaselineEntry], list[str]]:
    """Return the entries that are intact and undisputed, and what is wrong with the rest."""
    lines = [(number, line) for number, line in enumerate(content.splitlines(), 1) if line.strip()]
    entries: dict[BaselineKey, BaselineEntry] = {}
    disputed = set()
    problems = []
    if lines and _version(lines[0][1]) in range(1, FORMAT + 1):
        del lines[0]
    else:
        problems.append("its first line does not state its format")
    for number, line in lines:
        try:
            entry = _entry(json.loads(line))
        except ValueError:
            problems.append(f"line {number} is no baseline entry")
            continue
        if entries.setdefault(entry.key, entry) != entry:
            problems.append(f"line {number} contradicts an earlier entry")
            disputed.add(entry.key)
    return {key: entry for key, entry in entries.items() if key not in disputed}, problems


def _version(line: bytes) -> int | None:
    if _HEADER.encode() not in line:
        return None
    try:
        return int(json.loads(line)[_HEADER])
    except (ValueError, TypeError, KeyError):
        return None


def _entry(fields: Any) -> BaselineEntry:
    sound = (
        isinstance(fields, Mapping)
        and all(isinstance(fields.get(name), kind) for name, kind in _FIELDS.items())
        and all(isinstance(fields[name], _OPTIONAL[name]) for name in _OPTIONAL.keys() & fields)
        and math.isfinite(fields.get("pooled_mean", 0))
        and fields["scores"]
        and all(isinstance(one, int | float) and math.isfinite(one) for one in fields["scores"])
        and all(isinstance(one, str) for one in fields["ingredients"].values())
    )
    if not sound:
        raise ValueError("A baseline entry lacks a field, or has one of the wrong type.")
    return BaselineEntry(
        key=key_of(*(fields[name] for name in BaselineKey._fields)),
        **{name: fields[name] for name in _FIELDS if name not in BaselineKey._fields},
        **{name: fields[name] for name in _OPTIONAL if name in fields},
    )
