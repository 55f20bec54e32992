"""The Models tab, which its script draws."""

from speech.server.page import models
from ui.context import App
from ui.widget import Widget


def build(app: App) -> None:
    Widget("models", {"owner": not app.public})
    app.router.include_router(models.router(app.engine, public=app.public))
