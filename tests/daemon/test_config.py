from dataclasses import fields
from pathlib import Path

import pytest

from stylobate.daemon.config import Config, load_config
from stylobate.errors import InputError

SAMPLE = Path(__file__).parents[2] / "deploy/stylobate.toml"


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch, tmp_path):
    for name in ("config", *(setting.name for setting in fields(Config))):
        monkeypatch.delenv(f"STYLOBATE_{name.upper()}", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    file = tmp_path / "stylobate.toml"
    file.write_text('\ufeffmemory = "1GB"\nhistory = "2h"\nmetrics = "off"\nbuddy_dir = "b"')
    monkeypatch.setenv("STYLOBATE_MEMORY", "2gb")
    monkeypatch.setenv("STYLOBATE_HISTORY", "1.5 min")
    config = load_config({"config": file, "memory": "512MiB", "metrics": None})
    assert config == Config(memory=512 << 20, history=90, metrics=None, buddy_dir=tmp_path / "b")


def test_the_data_directory_may_hold_the_file(tmp_path):
    (tmp_path / "stylobate.toml").write_text("max_connections = 7")
    assert load_config({"data": tmp_path}).max_connections == 7
    assert load_config({}).data_dir == tmp_path / "stylobate"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("memroy = 1", 'unknown key "memroy"; did you mean "memory"'),
        ('memory = "lots"', 'memory is "lots": expected an amount'),
        ("memory = 4", "at least 256MB"),
        ('metrics = "9433"', "HOST:PORT or off"),
        ("max_connections = 0", "above 0"),
        ('designer = "on"', "auto, advise, off"),
        ("memory = 4GB", "line 1"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, complaint):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml.*{complaint}"):
        load_config({"config": tmp_path / "bad.toml"})


def test_the_sample_shows_every_setting_with_its_default():
    assert load_config({"config": SAMPLE}) == Config()
    assert all(f"{setting.name} = " in SAMPLE.read_text() for setting in fields(Config))
