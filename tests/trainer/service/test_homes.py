"""Several models in one trainer."""

import shutil
from contextlib import closing
from pathlib import Path

import httpx
import pytest

import onceseen
from onceseen_protocol.streams.folder import FolderStream
from onceseen_trainer.home.home import Home
from tests.support.photos import answers, counts, digit, sealed_digits, teach, write, write_digits
from tests.support.processes import metrics, run, server, wait_until
from tests.support.prometheus import lint_problems


def for_model(name, *batch):
    return [record.with_header("model", name) for record in sealed_digits(*batch)]


def test_each_record_goes_to_its_model_and_a_folder_erases_only_what_all_have(home):
    mixed = zip(for_model("a", "x", [0, 1]), for_model("b", "x", [1, 2]), strict=True)
    write("stream", [record for pair in mixed for record in pair] + for_model("../c", "x", [3]))
    write("stream", sealed_digits("x", [4]))
    done = run("train", "--homes", "homes", "--from", "stream", "--once")
    assert "Passing over the records for '../c'" in done.stderr
    found = {path.name: counts(onceseen.status(path)) for path in Path("homes").glob("[!.]*")}
    assert found == {"a": {"0": 20, "1": 20}, "b": {"1": 20, "2": 20}, "onceseen": {"4": 20}}
    teach(home, sealed_digits("x", [0, 1]))
    assert answers("homes/a") == answers(home)

    write(
        "stream", for_model("a", "y", [5]) + for_model("b", "y", [6]) + for_model("new", "y", [7])
    )
    shutil.copy("homes/a/home.db", "backup")
    Path("homes/a/home.db").write_text("damaged" * 1000)
    with pytest.raises(onceseen.OnceseenError, match="what stopped a"):
        onceseen.train("stream", homes="homes", once=True)
    new = onceseen.status("homes/new")
    assert (counts(new), new.gaps, onceseen.status("homes/b").version) == ({"7": 20}, [], 2)
    shutil.copy("backup", "homes/a/home.db")
    assert counts(onceseen.train("stream", homes="homes", once=True))["5"] == 20
    with closing(FolderStream(Path("stream"))) as stream:
        assert not stream.held()[0]


def test_a_busy_or_broken_model_stalls_no_other(broker, prometheus_installed):
    stream = broker.topic(partitions=2)
    teach(
        Path("homes/busy"),
        sealed_digits("x", [0, 1]),
        method="finetune",
        backbone="dense",
        epochs=1,
    )
    with Home(Path("homes/busy")) as busy:
        busy.adjust({"epochs": 10**6}, {})
    Path("homes/broken").mkdir()
    Path("homes/broken/home.db").write_text("damaged" * 1000)
    write(stream, for_model("busy", "y", [2, 3]) + for_model("broken", "y", [2]))
    given = "--homes", "homes", "--from", stream, "--publish-to", "copies"
    with server("train", *given, log=Path("log")) as trainer:
        wait_until(lambda: any(Path("homes").glob("busy/spool/*.finetune")))
        write(stream, for_model("well", "y", [4, 5]))
        trainer.wait_for("well: Published version 1")
        photos = write_digits(Path("photos"), [6, 7], 4, 0)
        onceseen.learn(photos, trainer=trainer.url, model="made")
        onceseen.combine(
            [f"{trainer.url}/models/well", "homes/made"], trainer=trainer.url, model="all"
        )
        other = httpx.post(f"{trainer.url}/v1/models", json={"name": "well", "task": "flaws"})
        assert other.status_code == 409
        wait_until(Path("copies/all/current.json").exists)
        found = metrics(trainer)
        assert [found["onceseen_model_version", name] for name in ("busy", "well")] == [1, 1]
        assert found["onceseen_fault", "stopped", "broken"] == 1
        assert lint_problems(httpx.get(f"{trainer.url}/metrics", timeout=60).text) == ""
        assert onceseen.Predictor(f"{trainer.url}/models/all").predict(digit(4, 0)).label == "4"
