from pathlib import Path

import pytest

from tracegrade.adapters.config_file import write_starter
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.features.configuration import load_config


def test_only_the_default_file_may_be_missing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) == Config()
    with pytest.raises(BadInput, match=r"other\.yaml: No such file"):
        load_config(Path("other.yaml"))


def test_a_rubric_file_is_found_beside_the_configuration(tmp_path):
    (tmp_path / "rubric.md").write_text("The answer is polite.")
    (tmp_path / "team.yaml").write_text("graders:\n  g: {type: judge, rubric_file: rubric.md}")
    assert "The answer is polite." in str(build_graders(load_config(tmp_path / "team.yaml"))["g"].spec)


def test_the_starter_works_without_a_judge_and_replaces_nothing(tmp_path):
    path = write_starter(tmp_path / "tracegrade.yaml")
    config = load_config(path)
    assert config.monitors and all(spec.type != "judge" for spec in config.graders.values())
    path.write_text("# mine")
    with pytest.raises(BadInput, match="already exists"):
        write_starter(path)
    assert path.read_text() == "# mine"
