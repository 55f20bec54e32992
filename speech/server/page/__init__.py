"""What the page's scripts talk to: the socket that starts their jobs, and the routes to stored work."""

from starlette.routing import BaseRoute

from speech.engine import Engine
from speech.server.page import books, call, call_setup, history, minutes, models, speech, transcripts, voices
from speech.server.page import transcribe as transcribe  # it has jobs, and no routes
from speech.server.page.jobs import socket_route


def page_routes(engine: Engine, *, public: bool) -> list[BaseRoute]:
    routers = [module.router for module in (books, call, history, speech, transcripts)]
    routers += [module.router(engine) for module in (call_setup, minutes, voices)]
    routers.append(models.router(engine, public=public))
    return [socket_route(engine), *(route for router in routers for route in router.routes)]
