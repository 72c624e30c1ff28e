"""What a search writes at its end, and knowing when that is still up to date."""

from dataclasses import asdict
from typing import Any

from fbod.errors import without_credentials
from fbod.storage.formats import is_whole, read_json, write_json
from fbod.storage.hashes import digest
from fbod.storage.outputs import output
from search.config.experiment import Experiment
from search.results.delivery import Delivery
from search.results.files import write_best, write_trials
from search.results.search_results import SearchResults
from search.results.winner import final_model
from search.store.data import SearchData
from search.store.folder import holds_model
from search.store.manifest import plain
from search.tracking.database import schema_of
from search.tracking.mirrors import Mirrors


def conclude(
    results: SearchResults, experiment: Experiment, data: SearchData, mirrors: Mirrors
) -> dict[str, Any]:
    """Write the table, the winner, the report, and last the summary."""
    folder, best = results.folder, {}
    write_trials(results)
    if results.entries:
        from search.report.page import write_report  # Matplotlib is slow to import

        model = final_model(results, data, experiment.files)
        write_best(results, model, experiment.plugins)
        delivery = Delivery.measured(results, model, data)
        write_report(results, data, delivery)
        files = [folder.best, folder.latest_report, folder.table]
        mirrors.crown(results.winner[0].name, files)
        best = delivery.as_json(results.manifest.protocol)
    summary = results.summary(best) | {
        "basis": None if mirrors.behind else _basis(results, experiment)
    }
    with output(folder.summary) as draft:
        write_json(draft, summary)
    return summary


def current_summary(results: SearchResults, experiment: Experiment) -> dict[str, Any] | None:
    """Return the stored summary, if nothing has changed or gone since it was written."""
    folder = results.folder
    if not (
        is_whole(folder.summary)
        and folder.table.exists()
        and folder.report.exists()
        and folder.figures.exists()
    ):
        return None
    summary = read_json(folder.summary)
    if summary.get("basis") != _basis(results, experiment) or not results.entries:
        return None
    tracked = experiment.tracking.uri or schema_of(folder.database)
    return summary if tracked and holds_model(folder.best, results.winner[0].peers) else None


def _basis(results: SearchResults, experiment: Experiment) -> str:
    finished = [(r.as_json(), results.folder.run_id(t.name)) for t, r in results.folder.finished()]
    stores = without_credentials(f"{experiment.tracking.uri} {experiment.search.storage}")
    return digest(plain(asdict(results.manifest)), finished, stores)
