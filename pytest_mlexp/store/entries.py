"""What a run writes, in order, and its form as JSON."""

import base64
import json
from typing import Any, NamedTuple

from pytest_mlexp import records
from pytest_mlexp.records import Claim, Design, Fold, Run, Split, Use


class Start(NamedTuple):
    """A run's first entry."""

    run: Run
    time: str


class Finish(NamedTuple):
    """A run's last entry, unless it was killed."""

    status: str
    time: str | None


RunEntry = records.Record | Start | Finish
FoldChange = Fold | records.Rescore | records.Retirement


class Segment(NamedTuple):
    """Consecutive entries of one run."""

    run_key: str
    first: int  # the number of the first; a run's entries count from 0
    entries: list[RunEntry]

    @property
    def end(self) -> int:
        return self.first + len(self.entries)


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return vars(value) if hasattr(value, "__dataclass_fields__") else dict(value)


to_json = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False).encode


def encode(entry: RunEntry) -> str:
    return to_json([_TAGS[type(entry)], entry])


def decode(text: str) -> RunEntry:
    tag, fields = json.loads(text)
    kind = _KINDS[tag]
    if kind in _NESTED:
        return _NESTED[kind](fields)
    return kind(**fields) if isinstance(fields, dict) else kind(*fields)


def design_from(fields: dict[str, Any]) -> Design:
    fields["splits"] = tuple(map(Split._make, fields["splits"]))
    return Design(**fields)


def claim_from(fields: dict[str, Any]) -> Claim:
    parts: dict[str, Any] = {name: tuple(fields[name]) for name in ("arms", "notes", "marks")}
    parts["rows"] = tuple(records.ClaimRow(**row) for row in fields["rows"])
    return Claim(**fields | parts)


def _start(fields: list[Any]) -> Start:
    run, time = fields
    if run["arguments"] is not None:
        run["arguments"] = tuple(run["arguments"])
    return Start(Run(**run), time)


def _fold(fields: list[Any]) -> Fold:
    fold = Fold(*fields)
    return fold._replace(
        split=Split(*fold.split),
        counts=fold.counts and (*fold.counts,),
        predictions=None if fold.predictions is None else base64.b64decode(fold.predictions),
    )


def _use(fields: dict[str, Any]) -> Use:
    fields["experiment"] = records.ExperimentRecord(**fields["experiment"])
    fields["design"] = design_from(fields["design"])
    fields["metric"] = records.MetricSpec(**fields["metric"])
    fields["values"] = tuple(fields["values"])
    fields["basis"] = records.Basis(*fields.get("basis", ()))  # format 1 has none
    return Use(**fields)


# Spools outlive upgrades, so a tag stays as it is when its class is renamed.
_KINDS: dict[str, Any] = {
    "Start": Start,
    "Finish": Finish,
    "AlgorithmRecord": records.AlgorithmRecord,
    "DatasetRecord": records.DatasetRecord,
    "ExperimentRecord": records.ExperimentRecord,
    "MetricRecord": records.MetricSpec,
    "Targets": records.Targets,
    "Fold": Fold,
    "Rescore": records.Rescore,
    "Retirement": records.Retirement,
    "Failure": records.Failure,
    "Use": Use,
    "Claim": Claim,
}
_TAGS = {kind: tag for tag, kind in _KINDS.items()}
# JSON has turned the tuples, bytes and records inside these into lists, text and dicts.
_NESTED: dict[type, Any] = {
    Start: _start,
    Fold: _fold,
    records.Targets: lambda fields: records.Targets(fields[0], base64.b64decode(fields[1])),
    records.Failure: lambda fields: records.Failure(fields[0], Split(*fields[1]), *fields[2:]),
    Use: _use,
    Claim: claim_from,
}
