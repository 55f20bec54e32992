import json
from types import FunctionType

from ui import page


def test_the_pages_config_holds_no_part_of_the_app(engine):
    """Gradio copies it for each visit, and with it whatever an object in it can reach."""
    blocks = page.build(engine, public=False)
    objects = []
    assert "Start talking" in json.dumps(blocks.get_config_file()["components"], default=objects.append)
    assert all(isinstance(found, FunctionType) for found in objects), objects


def test_nothing_depends_on_gradios_queue_its_session_state_or_a_hidden_control(engine):
    config = page.build(engine, public=True).get_config_file()
    handlers = [each for each in config["dependencies"] if each["backend_fn"] and each["outputs"]]
    assert handlers and not any(each["queue"] or each["api_visibility"] == "public" for each in handlers)
    components = config["components"]
    assert not [
        each for each in components if each["type"] == "state" or each["props"].get("visible") == "hidden"
    ]
