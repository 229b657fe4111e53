import io
import json
import time
from pathlib import Path

import httpx
import pytest
from PIL import Image

from onceseen_edge.node import Node
from onceseen_edge.video.camera import Camera, shown
from onceseen_edge.video.watching import watch
from onceseen_trainer.pipeline.settings import TrainerSettings
from tests.support.photos import digit, sealed_digits, teach
from tests.support.processes import UNFORKED, error_line, free_port, metrics, run, server
from tests.support.video import rtsp_camera, write_video


def picture(value):
    return Image.open(io.BytesIO(digit(value, 0))).resize((96, 96), Image.Resampling.BICUBIC)


def changes(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def test_a_flicker_loses_the_vote_and_still_frames_are_not_classified(learned_home, monkeypatch):
    scenes = [(picture(value), seconds) for value, seconds in [(0, 2), (7, 0.4), (0, 2), (4, 2)]]
    video, classified = write_video("a b.mp4", scenes, grain=4), []
    real = Node.classify
    monkeypatch.setattr(Node, "classify", lambda *given: classified.append(1) or real(*given))
    lines = list(watch(video, TrainerSettings(home=learned_home, cache_dir="cache")))
    assert [(line["label"], line["seconds"]) for line in lines] == [("0", 0.4), ("4", 4.8)]
    assert len(classified) == 4
    every_frame = watch(video, TrainerSettings(home=learned_home, cache_dir="cache", votes=1))
    assert [line["label"] for line in every_frame] == ["0", "7", "0", "4"]


def test_the_crop_chooses_what_is_looked_at(learned_home):
    pair = Image.new("L", (192, 96))
    pair.paste(picture(0)), pair.paste(picture(7), (96, 0))
    video = write_video("pair.mp4", [(pair, 1)])
    done = run("watch", video, "--home", learned_home, "--crop", "0.5,0,1,1")
    assert [line["label"] for line in changes(done.stdout)] == ["7"]


def test_a_stream_that_drops_is_taken_up_again_and_a_new_version_is_used(home):
    teach(home, sealed_digits("a", [0, 1, 4]))
    zero, seven = (write_video(Path(f"{n}.ts"), [(picture(n), 3)], grain=4) for n in (0, 7))
    with rtsp_camera() as camera:
        camera.play(zero)
        with server(
            "watch", camera.address, "--home", home, log=Path("log"), fps=20, program=UNFORKED
        ) as node:
            node.wait_for('"label": "0"')
            camera.play(None)
            node.wait_for("Lost rtsp://127.0.0.1")
            assert httpx.get(f"{node.url}/v2/health/ready").status_code == 200
            camera.play(seven)
            node.wait_for(r"(?s)is back.*\"version\": 1")
            teach(home, sealed_digits("b", [7]))
            node.wait_for('"version": 2')
            assert 3 <= metrics(node)["onceseen_prediction_duration_seconds_count",] < 10
        wrong = error_line("watch", camera.address.replace("2@", "3@"), "--home", home)
    assert [line["label"] for line in changes(node.output)][::2] == ["0", "7"]
    assert node.process.returncode == 0
    assert "Check the user name and the password" in wrong
    assert "hunter" not in node.output + wrong


def test_a_slow_consumer_gets_the_newest_frame_and_no_backlog():
    with rtsp_camera() as server:
        server.play(write_video(Path("long.ts"), [(picture(0), 60)], grain=4))
        frames = Camera(server.address).frames(fps=1000)
        first = next(frames).picture.time
        time.sleep(1)
        assert next(frames).picture.time - first > 0.5
        frames.close()


@pytest.mark.parametrize(
    ("camera", "reason"),
    [
        (f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/live", "Connection refused"),
        ("admin:hunter2@127.0.0.1/live", "There is no video file"),
        ("63", "Cannot open 63"),
        (__file__, "not a video"),
    ],
    ids=["refused", "no scheme", "no webcam", "not a video"],
)
def test_a_camera_that_cannot_be_opened_gets_one_line(camera, reason):
    line = error_line("watch", camera)
    assert reason in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter@2/x#y@camera:554/live",
        "rtsp://camera/user=admin&password=hunter2&channel=1",
        "http://camera/video?pwd=a@hunter2",
        "rtsp://admin:hunter2",
    ],
)
def test_no_form_of_password_is_shown(address):
    assert "hunter" not in shown(address)
