"""The API on Ray Serve, which places the replicas, spreads the requests and replaces what dies.

serve run speech.server.cluster:build replicas=4 home=/shared/antiphon
"""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveInt
from ray import serve
from starlette.applications import Starlette
from starlette.middleware import Middleware

from speech.engine import Engine, Settings
from speech.models import catalogue
from speech.runtime import heap
from speech.server import api
from speech.server.gate import MAX_OPEN
from speech.server.guard import Guard


class Cluster(BaseModel):
    model_config = ConfigDict(extra="forbid")

    home: Path  # a folder that every machine sees, for the voices
    replicas: PositiveInt = 1
    gpus: NonNegativeFloat = 1  # of each replica
    models: str = ""  # the defaults for their jobs, with commas between them


@serve.ingress()
class Replica:
    """One engine. Ray shows its process only the GPU that it was given."""

    def __init__(self, home: Path, settings: Settings, key: str | None) -> None:
        os.environ["ANTIPHON_HOME"] = str(home)
        heap.claim()
        self._engine = Engine(settings)
        self._key = key

    def __serve_build_asgi_app__(self) -> Starlette:
        return Starlette(routes=api.routes(self._engine, self._key), middleware=[Middleware(Guard)])


def build(cluster: Cluster) -> serve.Application:
    """The key and the approved downloads are read from the environment here, and reach every replica."""
    defaults = map(catalogue.find, cluster.models.replace(",", " ").split())
    settings = Settings(defaults={spec.job: spec.name for spec in defaults})
    deployment = serve.deployment(
        Replica,
        name="antiphon",
        num_replicas=cluster.replicas,
        max_ongoing_requests=MAX_OPEN,
        ray_actor_options={"num_gpus": cluster.gpus},
    )
    return deployment.bind(cluster.home.absolute(), settings, os.environ.get("ANTIPHON_API_KEY"))
