"""The report as one HTML page that needs no network and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_mlexp.report.evidence import gather_evidence
from pytest_mlexp.report.studies import gather_studies
from pytest_mlexp.report.summary import RunSummary, interval, number
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.words import counted


def render(store: Store, run: RunRow) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(counted=counted, interval=interval, number=number)
    summary = RunSummary.of(store, run)
    studies, more_studies = gather_studies(store, run.run_id, summary.claims)
    return environment.get_template("page.html").render(
        run=run,
        summary=summary,
        claims=gather_evidence(store, run, summary.claims),
        studies=studies,
        more_studies=more_studies,
    )
