import json

from ui import page


def test_the_pages_config_is_plain_data(engine):
    """Gradio copies it for each visit, and with it whatever an object in it can reach."""
    blocks, _ = page.build(engine, public=False)
    assert "Start talking" in json.dumps(blocks.get_config_file()["components"])
