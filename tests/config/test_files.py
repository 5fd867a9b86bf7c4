import pytest

from marl_vad import UsageError
from marl_vad.config.files import read_toml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_study_file_is_read_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "a.toml").write_bytes('seeds = [1]\r\nrender.images = "Größe/写真"\r\n'.encode(encoding))
    assert read_toml(tmp_path / "a.toml") == {"seeds": [1], "render": {"images": "Größe/写真"}}


def test_an_encoding_that_could_only_be_guessed_is_refused(tmp_path):
    (tmp_path / "a.toml").write_bytes('render.images = "Größe"'.encode("cp1252"))
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read_toml(tmp_path / "a.toml")
