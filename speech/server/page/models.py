"""The Models tab's routes: what each model costs here, and downloading, unloading and removing it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Response

from speech.engine import Engine
from speech.engine.cost import of_light_model
from speech.engine.fit import default_model
from speech.engine.inventory import Downloads, Status, survey
from speech.models import catalogue
from speech.models.catalogue import size_text
from speech.models.spec import Job
from speech.server.page.routes import PREFIX, SignedIn, json_response
from speech.server.page.session import Message

JOBS: tuple[Job, ...] = ("talk", "speak", "transcribe")


def router(engine: Engine, *, public: bool) -> APIRouter:
    routes, downloads = APIRouter(prefix=PREFIX + "/models"), Downloads(engine)

    @routes.get("/machine")
    def machine(_: SignedIn) -> Response:
        return json_response(machine_line(engine))

    @routes.get("")
    def listing(_: SignedIn) -> Response:
        busy = bool(downloads.progress)  # asked first, so that the last listing is of the finished state
        statuses = survey(engine)
        return json_response(
            {"busy": busy, "jobs": {job: _job(engine, job, statuses, downloads) for job in JOBS}}
        )

    def manage(
        _: SignedIn,
        action: Annotated[Literal["download", "cancel", "unload", "remove"], Body()],
        model: Annotated[str, Body()],
    ) -> None:
        actions = {
            "download": downloads.start,
            "cancel": downloads.cancel,
            "unload": engine.unload,
            "remove": downloads.remove,
        }
        actions[action](catalogue.find(model).name)

    if not public:
        routes.post("")(manage)
    return routes


def machine_line(engine: Engine) -> str:
    """What this machine runs well. Blocks. It imports torch only if a large model is in question."""
    defaults = [default_model(job, engine.settings) for job in JOBS]
    costs = {
        spec.title: engine.fit(spec.name).cost if spec.large else of_light_model(spec) for spec, _ in defaults
    }
    slow = [title for title, cost in costs.items() if cost and not cost.keeps_up]
    well = [title for title in costs if title not in slow]
    sentences = [
        well and f"This machine runs these well: {', '.join(well)}.",
        slow and f"Slow on this machine: {', '.join(slow)}.",
        all(why for _, why in defaults) and "The large models need a strong graphics card.",
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _job(engine: Engine, job: Job, statuses: list[Status], downloads: Downloads) -> list[Message]:
    """The recommended model comes first, then those that suit this machine."""
    default, why = default_model(job, engine.settings)
    own = sorted(
        (status for status in statuses if status.spec.job == job),
        key=lambda status: (status.spec != default, not status.fit.keeps_up, not status.fit.fits),
    )
    rows = [_row(engine, status, downloads) for status in own]
    rows[0] |= {"recommended": True, "why": why}
    helpers = [status for status in statuses if status.spec.helper and _served_by(status.spec.job) == job]
    user = next((row for row, status in zip(rows, own, strict=True) if status.spec.turn_based), rows[0])
    user["helpers"] = [_row(engine, status, downloads) for status in helpers]
    return rows


def _served_by(helper: Job) -> Job:
    return "transcribe" if helper == "diarize" else "talk"


def _row(engine: Engine, status: Status, downloads: Downloads) -> Message:
    spec, fit = status.spec, status.fit
    licence = spec.licence if spec.name in catalogue.CATALOGUE else "See its page"
    progress, failure = downloads.progress.get(spec.name), downloads.failures.get(spec.name)
    actions = {
        "download": status.missing and not progress,
        "cancel": progress,
        "unload": status.loaded and spec.repo,
        "remove": status.removable and not progress,
    }
    return {
        "name": spec.name,
        "title": spec.title,
        "summary": spec.summary,
        "state": "loaded" if status.loaded else status.files,
        "size": size_text(status.download_bytes),
        "caution": _caution(status),
        "page": spec.repo and f"https://huggingface.co/{spec.repo}",
        "facts": {
            "Speed": fit.speed(spec.job),
            "Memory": size_text(fit.needed) + ("" if status.loaded else f", {status.verdict}"),
            "Runs on": _placement(engine, status),
            "Licence": licence if spec.repo else f"{licence}: {', '.join(spec.parts)}",
            "Command-line name": spec.name,
        },
        "actions": [action for action, possible in actions.items() if possible],
        "progress": progress and {"text": progress.text, "fraction": progress.fraction},
        "failure": str(failure) if failure and status.missing else "",
    }


def _caution(status: Status) -> str:
    if not (status.loaded or status.fit.fits):
        return "Too large here"
    return "" if status.fit.keeps_up else "Too slow for live use here"


def _placement(engine: Engine, status: Status) -> str:
    spec, fit, chosen = status.spec, status.fit, engine.settings.of(status.spec.name)
    window = min(chosen.window or spec.window, spec.window)
    facts = (
        fit.device.name,
        spec.large and fit.dtype,
        fit.quantize and f"{fit.quantize} weights",
        spec.cache_values and chosen.cache_dtype and f"{chosen.cache_dtype} cache",
        window and f"a window of {window:,} frames",
    )
    return ", ".join(map(str, filter(None, facts)))
