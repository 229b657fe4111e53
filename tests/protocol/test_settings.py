import pytest

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import load_settings


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path, monkeypatch):
    config = tmp_path / "onceseen.toml"
    config.write_text('port = 1\nthreads = 1\nhost = "from-file"\n')
    monkeypatch.setenv("ONCESEEN_CONFIG", str(config))
    monkeypatch.setenv("ONCESEEN_PORT", "2")
    monkeypatch.setenv("ONCESEEN_THREADS", "2")
    settings = load_settings(port=3, threads=None)
    assert (settings.port, settings.threads, settings.host) == (3, 2, "from-file")


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    config = tmp_path / "onceseen.toml"
    config.write_bytes("\ufeffhome = 'café'\r\nquiet-seconds = 3\r\n".encode())
    assert load_settings(config) == load_settings(home="café", quiet_seconds=3)


def test_a_misspelt_variable_is_refused_with_a_suggestion(monkeypatch):
    monkeypatch.setenv("ONCESEEN_QUITE_SECONDS", "3")
    with pytest.raises(OnceseenError, match="Did you mean ONCESEEN_QUIET_SECONDS"):
        load_settings()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"metod = 'prototype'", "Did you mean method"),
        (b"[kafka]\nusername = 'a'", "without .sections"),
        (b"port = 'eighty'", "Bad value for 'port'"),
        (b"crop = [0, 0, 640, 480]", "fractions"),
        (b"home = my home", "not valid TOML"),
        ("port = 1".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, content, reason):
    (tmp_path / "onceseen.toml").write_bytes(content)
    with pytest.raises(OnceseenError, match=reason):
        load_settings(tmp_path / "onceseen.toml")


def test_a_setting_that_is_given_twice_is_named(tmp_path):
    (tmp_path / "a.toml").write_text('device = "cpu"\nport = 1\ndevice = "cuda"\n')
    with pytest.raises(OnceseenError, match=r"sets 'device' twice\. Delete line 3"):
        load_settings(tmp_path / "a.toml")
