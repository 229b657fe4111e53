"""A bad batch, a bad disk and a damaged home."""

import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

import onceseen
from onceseen import OnceseenError
from onceseen_protocol.records import LabelledImage
from onceseen_trainer.home.home import Home
from onceseen_trainer.learners.pretrained.prototype import Prototype
from tests.conftest import need
from tests.support.crashes import check_store
from tests.support.photos import answers, counts, digit, drain, sealed_digits, submit, teach, write
from tests.support.processes import error_line, metrics, run, server, wait_until

A, B, C = (sealed_digits(name, [value]) for value, name in enumerate("abc"))

DIES_ON_B = """
import os
from onceseen.main import main
from onceseen_trainer.learners.pretrained.prototype import Prototype
learn = Prototype.learn
Prototype.learn = lambda self, batch: os.abort() if batch.job.name == "b" else learn(self, batch)
main()
"""
DIES_ON_AN_IMAGE = """
import os
from onceseen.main import main
from onceseen_trainer.pipeline.readers import photos
decode = photos.decode
photos.decode = lambda data, size: os.abort() if data == b"fatal" else decode(data, size)
main()
"""


@pytest.mark.parametrize(("error", "cause"), [(MemoryError, "memory"), (KeyError, "KeyError")])
def test_a_batch_that_fails_is_set_aside_and_the_stream_goes_on(home, monkeypatch, error, cause):
    real = Prototype.learn

    def learn(self, batch):
        real(self, batch)
        if batch.job.name == "b":
            raise error

    with monkeypatch.context() as patch:
        patch.setattr(Prototype, "learn", learn)
        with pytest.raises(OnceseenError, match=f"Batch b could not be learned.*{cause}"):
            teach(home, A + B + C)
    status = drain(home)
    assert (counts(status), status.failed[0].images) == ({"0": 20, "2": 20}, 20)
    run("retry", "--home", home)
    assert counts(onceseen.status(home)) == {"0": 20, "2": 20, "1": 20}


def test_a_batch_that_kills_the_trainer_causes_no_restart_loop(home):
    write(home / "stream", A + B + C)
    options = {"program": [sys.executable, "-c", DIES_ON_B], "succeeds": False, "max_attempts": 2}
    lives = [run("train", "--home", home, "--once", **options) for _ in range(3)]
    assert [life.returncode for life in lives] == [-6, -6, 1]
    assert "killed 2 times" in lives[2].stderr
    assert counts(onceseen.status(home)) == {"0": 20, "2": 20}
    submit(home, "discard")
    assert counts(teach(home, B))["1"] == 20


def test_an_image_that_kills_the_decoder_is_skipped_and_no_other(home):
    write(home / "stream", [*A[:5], LabelledImage(b"fatal", "0", batch="a").to_record(), *A[5:]])
    options = {"program": [sys.executable, "-c", DIES_ON_AN_IMAGE], "max_attempts": 1}
    for succeeds in (False, False, True):
        run("train", "--home", home, "--once", succeeds=succeeds, **options)
    status = onceseen.status(home)
    assert (counts(status), status.records.unreadable) == ({"0": 20}, 1)
    assert "while decoding" in status.skipped[0].reason


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    need(subprocess.run(mount).returncode == 0, "mounting a small disk needs root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("free", [0, 150_000])
def test_a_trainer_waits_out_a_full_disk(home, tmp_path, free):
    inbox, arguments = tmp_path / "inbox", ("train", "--from", tmp_path / "inbox", "--home", home)
    with small_disk(home), server(*arguments, log=tmp_path / "log") as trainer:
        trainer.wait_for("Waiting for images")
        write(inbox, A)
        trainer.wait_for("Published version 1")
        with suppress(OSError):
            (home / "ballast").write_bytes(bytes(shutil.disk_usage(home).free - free))
        write(inbox, B + C)
        trainer.wait_for("Cannot write.*(No space left|disk is full)")
        wait_until(lambda: metrics(trainer)["onceseen_fault", "storage"])
        check_store(home)
        (home / "ballast").unlink()
        wait_until(lambda: onceseen.status(home).version == 3 and not onceseen.status(home).faults)
        assert counts(onceseen.status(home)) == {"0": 20, "1": 20, "2": 20}


def test_a_read_only_store_gets_its_version_once_it_can(home, tmp_path):
    def remount(mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", home / "models"], check=True)

    with small_disk(home / "models"):
        teach(home, A)
        remount("ro")
        with server("train", "--home", home, log=tmp_path / "log") as trainer:
            write(home / "stream", B)
            trainer.wait_for("models/files: Read-only")
            assert "Read-only" in run("status", "--home", home).stdout
            assert onceseen.Predictor(trainer.url).predict(digit(0, 0)).version == 1
            remount("rw")
            trainer.wait_for("fault is over")
            assert onceseen.Predictor(trainer.url).predict(digit(0, 0)).version == 2


def test_a_damaged_state_file_is_named_and_a_rollback_gets_past_it(home):
    teach(home, A + B)
    with Home(home) as opened:
        learner = home / "state" / opened.state().learner.sha256
    learner.write_bytes(learner.read_bytes()[:-1])
    with pytest.raises(OnceseenError, match=f"{learner.name} is damaged.*rollback"):
        teach(home, C)
    assert onceseen.Predictor(home).predict(digit(1, 0)).label == "1"
    submit(home, "rollback")
    assert counts(teach(home, B)) == {"0": 20, "2": 20, "1": 20}


def test_a_backup_restores_a_home_and_the_topic_brings_it_up_to_date(broker, home, tmp_path):
    stream, backup = broker.topic(partitions=1), tmp_path / "backup.tar"
    write(stream, A)
    drain(home, stream)
    subprocess.run(["tar", "-cf", backup, "-C", home, "."], check=True)
    write(stream, B)
    expected, key = (
        (counts(drain(home, stream)), answers(home)),
        (home / "public-key.pem").read_text(),
    )

    (home / "home.db").write_bytes(b"junk" * 1000)
    assert "from a backup" in error_line("train", "--home", home, "--once")
    subprocess.run(["tar", "-xf", backup, "-C", home, "--exclude", "./models"], check=True)
    status = drain(home, stream)
    assert (counts(status), answers(home)) == expected
    assert (status.version, (home / "public-key.pem").read_text()) == (3, key)


def test_an_emptied_database_is_not_taken_for_a_new_home(home):
    teach(home, A)
    files = set(home.glob("state/*"))
    (home / "home.db").write_bytes(b"")
    with pytest.raises(OnceseenError, match="from a backup"):
        teach(home, B)
    assert set(home.glob("state/*")) == files
