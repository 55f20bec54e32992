import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from speech.library.quota import Limits
from speech.library.visitors import Guests
from speech.paths import home
from speech.server.guard import VISITOR_COOKIE, Guard, visitor_of
from tests.support.history import add_call


def visit(guests):
    route = Route("/", lambda request: PlainTextResponse(str(visitor_of(request).folder)))
    return TestClient(Starlette(routes=[route], middleware=[Middleware(Guard, guests)]), "http://localhost")


@pytest.fixture
def guests():
    guests = Guests(Limits(grace_seconds=0))
    yield guests
    guests.close()


def test_everyone_is_the_owner_of_a_private_app():
    response = visit(None).get("/")
    assert response.text == str(home()) and not response.cookies


def test_an_origin_that_is_no_address_is_refused():
    assert visit(None).get("/", headers={"Origin": "http://["}).status_code == 403


def test_each_public_visitor_keeps_a_folder_of_their_own(guests):
    first, second = visit(guests), visit(guests)
    folder = first.get("/").text
    assert first.get("/").text == folder
    assert folder not in (second.get("/").text, str(home()))
    assert first.cookies[VISITOR_COOKIE] not in folder


def test_a_cookie_is_never_a_path(guests):
    with guests.present("../../elsewhere") as odd, guests.present("plain") as plain:
        assert odd.folder.resolve().parent == plain.folder.resolve().parent


def test_a_folder_is_deleted_only_after_its_visitor_has_left(guests):
    with guests.present("secret") as visitor:
        with guests.present("secret"):
            add_call(visitor.history)
        guests.sweep()
        assert len(visitor.history.list()) == 1
    guests.sweep()
    assert not visitor.folder.exists()


def test_a_folder_outlasts_a_reload_but_not_the_app():
    guests = Guests()
    with guests.present("secret") as visitor:
        add_call(visitor.history)
    guests.sweep()
    assert visitor.folder.exists()
    guests.close()
    assert not visitor.folder.exists()
