import grp
import json
import os
import pwd
import shutil
import sys
from collections import namedtuple
from types import SimpleNamespace

import pytest

from onceseen.checks import examine, jetson
from onceseen_protocol.models import providers
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.photos import sealed_digits, teach, write
from tests.support.processes import free_port, run, server
from tests.support.stores import READER, WRITER


def troubles(**settings):
    found = [each for each in examine(load_settings(**settings)) if each[1].result != "ok"]
    assert all(finding.fix for _, finding in found)
    return [f"{each.result} {check}: {each.detail} {each.fix}" for check, each in found]


def test_a_sound_trainer_passes_every_check(broker, s3, learned_home):
    write(stream := broker.topic(), sealed_digits("a", [0]))
    settings = s3.settings(WRITER) | {"publish_to": f"s3://{s3.bucket()}"}
    done = run("doctor", "--home", learned_home, "--from", stream, "--json", **settings)
    checks = json.loads(done.stdout)["checks"]
    assert {each["result"] for each in checks if each["check"] != "disk"} == {"ok"}
    assert len({each["check"] for each in checks}) == 8
    assert "signature matches" in done.stdout


def test_a_failure_is_printed_with_its_fix_and_the_other_checks_go_on(learned_home):
    stream = f"kafka://127.0.0.1:{free_port()}/images"
    arguments = "doctor", "--from", stream, "--models", learned_home
    report = run(*arguments, succeeds=False, kafka_timeout_seconds=0.3).stdout
    assert "Fix: Check the address, that the broker runs" in report
    assert "is whole, and runs" in report
    assert "1 failure" in report


def test_a_trainers_address_is_tried(home, tmp_path):
    def findings(address):
        found = examine(load_settings(trainer=address))
        return [each.result for check, each in found if check == "trainer"]

    with server("train", "--home", home, log=tmp_path / "log") as trainer:
        assert findings(trainer.url) == ["ok"]
    assert findings(trainer.url) == ["fail"]


def test_a_topic_that_loses_or_hoards_images_or_refuses_photos(broker):
    stream = broker.topic()
    configs = {"retention.ms": "-1", "cleanup.policy": "compact", "max.message.bytes": "50000"}
    with broker.admin() as admin:
        layout = {"num_partitions": 1, "replication_factor": 1, "configs": configs}
        admin.create_topics({stream.rpartition("/")[2]: layout}, wait_for_metadata=True)
    report = "\n".join(troubles(stream=stream, models="nothing"))
    for fix in ("retention.ms=604800000", "cleanup.policy=delete", "max.message.bytes=32000000"):
        assert f"--add-config {fix}" in report
    assert "Did you mean" in troubles(stream=stream[:-1], models="nothing")[0]


def test_a_topic_of_kafkas_default_size_draws_a_warning(broker):
    (line,) = [each for each in troubles(stream=broker.topic(1)) if "takes records" in each]
    assert line.startswith("warn")
    assert line.endswith("max.message.bytes=32000000")


def test_a_wrong_key_a_damaged_file_and_a_bucket_that_cannot_be_written(learned_home, home, s3):
    teach(home, sealed_digits("a", [0]))
    (line,) = troubles(models=str(learned_home), public_key_file=home / "public-key.pem")
    assert "not signed by the trainer" in line
    (line,) = troubles(home=home, publish_to=f"s3://{s3.bucket()}", **s3.settings(READER))
    assert line.startswith("fail publishing")
    next((home / "models" / "files").iterdir()).write_bytes(b"")
    of_the_home, of_the_store = troubles(home=home)
    assert "does not match the home" in of_the_home
    assert "checksum" in of_the_store


@pytest.mark.parametrize(
    ("offered", "device", "expected"),
    [
        ([], "cuda", "fail providers: This ONNX Runtime has no GPU provider"),
        ([providers.CUDA], "cuda", "fail providers: CUDAExecutionProvider"),
        ([providers.CUDA], "auto", "warn providers: CUDAExecutionProvider"),
    ],
)
def test_a_node_whose_gpu_does_not_work(offered, device, expected, monkeypatch):
    monkeypatch.setattr(providers, "offered_gpu_providers", lambda: offered)
    assert troubles(models="nothing", device=device)[0].startswith(expected)


def test_a_jetsons_user_is_told_which_group_it_lacks(tmp_path, monkeypatch):
    def found(device="cuda"):
        return list(jetson.gpu_access(load_settings(device=device)))

    monkeypatch.setattr(jetson, "DEVICES", tmp_path)
    (render := tmp_path / "dri" / "renderD128").parent.mkdir()
    render.touch()
    assert found() == [], "any machine with a graphics card has that file"
    (tmp_path / "nvmap").touch()
    assert [each.result for each in found()] == ["ok"]

    # Root may open anything. tests/targets has this with a real user and real groups.
    monkeypatch.setattr(os, "access", lambda file, _: file != render)
    if os.getuid() == 0:
        assert "udev" in found()[0].fix
        os.chown(render, 0, 104)
    number, user = render.stat().st_gid, pwd.getpwuid(os.getuid()).pw_name
    names = {number: SimpleNamespace(gr_name="render")}
    monkeypatch.setattr(grp, "getgrgid", names.__getitem__)
    (line,) = [each for each in troubles(models="nothing", device="cuda") if "fail gpu" in each]
    assert f"may not open {render}, so" in line
    assert f"usermod --append --groups render {user}" in line
    assert (found("auto")[0].result, found("cpu")) == ("warn", [])
    names.clear()
    assert found()[0].fix == f"Start a container with: --group-add {number}"


def test_a_full_disk_and_a_runtime_that_does_not_import(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**8))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report = "\n".join(troubles(models="nothing"))
    assert "fail disk: 0.1 GB free" in report
    assert "numpy<2" in report


def test_a_destination_of_another_home_a_mistyped_home_and_an_open_server(home, tmp_path):
    teach(tmp_path / "other", sealed_digits("a", [0]), publish_to="public")
    teach(home, sealed_digits("a", [0]))
    assert "another home's models" in troubles(home=home, publish_to="public")[0]
    assert "There is no home in typo" in troubles(home="typo")[0]
    assert "ONCESEEN_TOKEN" in troubles(models="public", host="0.0.0.0")[0]


def test_a_topic_that_keeps_unknowns_too_long_draws_a_warning(broker):
    topic = f"kafka://{broker.address()}/doctors-unknowns"
    assert "longer than" not in run("doctor", unknowns=topic).stdout
    assert "retention.ms=7200000" in run("doctor", unknowns=topic, unknowns_hours=2).stdout
