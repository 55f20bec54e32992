import json
from types import FunctionType

from ui import page


def test_the_pages_config_holds_no_part_of_the_app(engine):
    """Gradio copies it for each visit, and with it whatever an object in it can reach."""
    blocks, _ = page.build(engine, public=False)
    objects = []
    assert "Start talking" in json.dumps(blocks.get_config_file()["components"], default=objects.append)
    assert all(isinstance(found, FunctionType) for found in objects), objects
