"""What a run writes, in order, and its form as JSON."""

import base64
import json
from typing import Any, NamedTuple

from pytest_mlexp.records import (
    AlgorithmRecord,
    Basis,
    Claim,
    ClaimRow,
    DatasetRecord,
    Design,
    ExperimentRecord,
    Failure,
    Fold,
    MetricRecord,
    Record,
    Rescore,
    Retirement,
    Run,
    Split,
    Use,
)


class Start(NamedTuple):
    run: Run
    time: str


class Finish(NamedTuple):
    status: str
    time: str | None


Entry = Record | Start | Finish
FoldChange = Fold | Rescore | Retirement


class Batch(NamedTuple):
    """Consecutive entries of one run."""

    run_key: str
    first: int  # the number of the first; a run's entries count from 0
    entries: list[Entry]

    @property
    def end(self) -> int:
        return self.first + len(self.entries)


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return vars(value) if hasattr(value, "__dataclass_fields__") else dict(value)


to_json = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False).encode


def encode(entry: Entry) -> str:
    return to_json([type(entry).__name__, entry])


def decode(text: str) -> Entry:
    kind, fields = json.loads(text)
    return _DECODERS[kind](fields)


def run_from(fields: dict[str, Any]) -> Run:
    arguments = fields["arguments"]
    return Run(**_with(fields, arguments=None if arguments is None else tuple(arguments)))


def design_from(fields: dict[str, Any]) -> Design:
    return Design(**_with(fields, splits=tuple(map(Split._make, fields["splits"]))))


def claim_from(fields: dict[str, Any]) -> Claim:
    tuples = {name: tuple(fields[name]) for name in ("arms", "notes", "marks")}
    return Claim(**_with(fields, rows=tuple(ClaimRow(**row) for row in fields["rows"]), **tuples))


def _with(fields: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return fields | changes


def _fold(fields: list[Any]) -> Fold:
    fold = Fold(*fields)
    return fold._replace(
        split=Split(*fold.split),
        counts=fold.counts and (*fold.counts,),
        predictions=None if fold.predictions is None else base64.b64decode(fold.predictions),
    )


def _use(fields: dict[str, Any]) -> Use:
    return Use(
        **_with(
            fields,
            experiment=ExperimentRecord(**fields["experiment"]),
            design=design_from(fields["design"]),
            metric=MetricRecord(**fields["metric"]),
            values=tuple(fields["values"]),
            basis=Basis(*fields.get("basis", ())),
        )
    )


_DECODERS: dict[str, Any] = {
    "Start": lambda fields: Start(run_from(fields[0]), fields[1]),
    "Finish": Finish._make,
    "AlgorithmRecord": lambda fields: AlgorithmRecord(**fields),
    "DatasetRecord": lambda fields: DatasetRecord(**fields),
    "ExperimentRecord": lambda fields: ExperimentRecord(**fields),
    "MetricRecord": lambda fields: MetricRecord(**fields),
    "Fold": _fold,
    "Rescore": Rescore._make,
    "Retirement": Retirement._make,
    "Failure": lambda fields: Failure(fields[0], Split(*fields[1]), *fields[2:]),
    "Use": _use,
    "Claim": claim_from,
}
