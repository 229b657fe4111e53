"""The edge's and the trainer's images, built from their Dockerfiles and run."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.compose import resolved
from tests.support.processes import background, free_port, served_version, wait_until
from tests.targets.containers import Buildah, stop
from tests.targets.installing import output

USER = 10001


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    buildah = Buildah(folder := tmp_path_factory.mktemp("buildah"))
    try:
        buildah.make_base()
        yield buildah
    finally:
        buildah("rm", "--all")
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def edge_image(buildah):
    buildah.build("edge")
    return "edge"


@pytest.fixture(scope="module")
def trainer_image(buildah):
    buildah.build("trainer")
    return "trainer"


def volume(name):
    Path(name).mkdir()
    os.chown(name, USER, USER)
    return [f"--volume={Path(name).absolute()}:/var/lib/onceseen"]


def test_doctor_names_the_group_that_a_jetsons_user_lacks(buildah, edge_image):
    """Plain files stand for the devices. The user, the groups and the permissions are real."""
    video, render, mounts = 44, 104, []
    for name, group in {"nvmap": video, "dri/renderD128": render}.items():
        (file := Path(name.replace("/", "-")).absolute()).touch(0o440)
        os.chown(file, 0, group)
        mounts.append(f"--volume={file}:/devices/{name}")
    # buildah mounts nothing into /dev.
    script = "import pathlib, onceseen.checks.jetson as jetson; "
    script += "jetson.DEVICES = pathlib.Path('/devices'); import onceseen.__main__"
    given = {"entrypoint": ["python3", "-c", script], "device": "cuda", "models": "none"}

    def finding(group):
        options = *mounts, f"--user={USER}:{group}"
        command = edge.command("doctor", "--json", options=options, **given)
        checks = json.loads(subprocess.run(command, capture_output=True).stdout)["checks"]
        return next(each for each in checks if each["check"] == "gpu")

    with buildah.container(edge_image) as edge:
        assert "may not open /devices/dri/renderD128, so" in (found := finding(video))["detail"]
        assert (found["result"], found["fix"][-15:]) == ("fail", f"--group-add {render}")
        assert "usermod --append --groups video onceseen" in finding(render)["fix"]
        os.chown("nvmap", 0, render)
        assert finding(render)["result"] == "ok"


def test_the_loop_runs_from_kafka_to_a_node(buildah, edge_image, trainer_image, broker, data):
    groceries, stream = data / "grocery", broker.topic()
    lessons = ["Banana", "Leek"], ["Kiwi", "Oatly-Oat-Milk"]
    of_trainer = {"options": volume("trainer"), "stream": stream, "port": free_port()}
    of_edge = {"options": volume("edge"), "port": free_port()}
    of_edge["models"] = f"http://127.0.0.1:{of_trainer['port']}"

    def send(names):
        for name in names:
            (folder := Path(names[0], name)).mkdir(parents=True)
            for photo in sorted((groceries / "train" / name).iterdir())[:10]:
                shutil.copy(photo, folder)
        options = [f"--volume={Path(names[0]).absolute()}:/photos:ro"]
        output(*edge.command("send", "/photos", "--to", stream, options=options))

    def answers(node, names):
        photos = (min((groceries / "test" / name).iterdir()).read_bytes() for name in names)
        return [httpx.post(f"{node.url}/predict", content=p).json()["label"] for p in photos]

    with buildah.container(trainer_image) as trainer, buildah.container(edge_image) as edge:
        with (
            background(trainer.command(**of_trainer), Path("trainer.log")) as learning,
            background(edge.command(**of_edge), Path("edge.log")) as node,
        ):
            known = []
            for version, names in enumerate(lessons, 1):
                send(names)
                # The first time, it downloads the default encoder and exports it.
                learning.wait_for(f"Published version {version}", seconds=900)
                wait_until(lambda version=version: served_version(node) == version)
                assert answers(node, known := known + names) == known

            services = resolved()["services"]
            for name, (container, given) in {
                "trainer": (trainer, of_trainer),
                "edge": (edge, of_edge),
            }.items():
                _, program, *arguments = services[name]["healthcheck"]["test"]
                output(*container.command(*arguments, entrypoint=[program], **given))
                print(output(*container.command("doctor", **given)).splitlines()[0])
            assert (stop(learning.process), stop(node.process)) == (0, 0)
        assert {file.stat().st_uid for file in Path("trainer").rglob("*")} == {USER}

    # A new container has only the volume, and no trainer to ask.
    with (
        buildah.container(edge_image) as edge,
        background(edge.command(**of_edge), Path("again.log")) as node,
    ):
        node.wait_for("Serving version 2")
        assert answers(node, known) == known
