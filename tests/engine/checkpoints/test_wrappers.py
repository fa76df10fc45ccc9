import json

import interp
from tests.families.families import FAMILIES


def test_a_chat_template_that_only_the_processor_has_is_used(tmp_path):
    next(family for family in FAMILIES if family.name == "Mistral3").save(tmp_path)
    text = (tmp_path / "chat_template.jinja").read_text()
    (tmp_path / "chat_template.jinja").unlink()
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": text}))
    assert interp.load_model(tmp_path).template.text == text
