import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onceseen
from onceseen_protocol.boxes import boxes_as_json
from tests.support.api import api, teach_through
from tests.support.manual import page
from tests.support.parts import labels, plate
from tests.support.photos import counts
from tests.support.processes import server, wait_until
from tests.support.scenes import tray
from tests.support.sightings import BLUE, KNOWN, RED, swatch, swatches


@pytest.fixture
def home(colours_home, tmp_path):
    return shutil.copytree(colours_home, tmp_path / "home")


def test_a_repeated_request_changes_nothing_twice_and_its_giver_is_kept(home):
    token = onceseen.create_token("anna", "manage", home)
    with api("--home", home, bearing=token, quiet_seconds=0.2) as client:
        for name, colour, version in [("Red", RED, 2), ("Blue", BLUE, 3), ("Red", RED, 2)]:
            done = teach_through(client, name, swatches(colour, 4) * 2, label=name)
            assert (done["state"], done["version"]) == ("done", version)
        assert client.post("examples?label=Blue", content=swatch(RED, 0)).status_code == 409
        moved = client.post(
            "examples?label=Blue&correct=true&wait=60", content=swatch(RED, 0)
        ).json()
        assert (moved["label"], moved["version"]) == ("Blue", 4)
        assert client.get(f"examples/{moved['id']}").json() == moved

        swap = {"id": done["lesson"], "labels": {"Red": "Blue", "Blue": "Red"}}
        first, again = (
            client.post("lessons/relabel?wait=60", json=swap, headers={"Idempotency-Key": "7"})
            for _ in range(2)
        )
        assert first.json() == again.json() == client.get("commands").json()["items"][-1]
        assert (first.json()["version"], first.json()["author"]) == (5, "anna")
        mine = client.get("lessons?source=anna").json()["items"]
        assert [each["classes"] for each in mine] == [{"Blue": 3, "Red": 1}, {"Blue": 4}]

        # Labels that contradict the model.
        held = teach_through(
            client, "wrong", [swatch(KNOWN[9], n) for n in range(200, 212)], label=0
        )
        assert (held["state"], held["version"]) == ("held", None)
        assert (
            client.post("lessons/accept?wait=60", json={"id": held["lesson"]}).json()["version"]
            == 6
        )


def test_an_example_is_not_lost_to_a_copy_that_still_waits(home):
    with api("--home", home) as client:
        client.post("examples?label=Red&lesson=left-open", content=swatch(RED, 0))
        wait_until(lambda: client.get("status").json()["waiting_images"])
        client.post("lessons", json={"name": "left-open"})
        for label in ("Blue", "Red"):
            client.post(f"examples?label={label}&lesson=back&correct=true", content=swatch(RED, 0))
        assert client.post("lessons?wait=60", json={"name": "back"}).json()["state"] == "done"
        assert "Blue" not in counts(onceseen.status(home))

        client.post("examples?label=Red&feedback=true&camera=till", content=swatch(RED, 1))
        client.post("examples?label=Red&feedback=true&camera=till", content=swatch(RED, 2))
        wait_until(lambda: client.get("status").json()["feedback_images"] == 2)
        assert teach_through(client, "again", [swatch(RED, 1)], label="Red")["state"] == "done"
        assert client.post("lessons/undo?wait=60", json={"source": "feedback:till"}).is_success
        status = onceseen.status(home)
        assert (counts(status)["Red"], status.feedback_images) == (2, 0)


def test_lists_are_paged_and_every_error_has_one_shape(home):
    with api("--home", home) as client:
        for path, limit, total in [("examples", 150, 400), ("classes", 3, 10), ("versions", 1, 1)]:
            items, query = [], {"limit": limit}
            while query.get("after", "") is not None:
                found = client.get(path, params=query).json()
                items, query["after"] = items + found["items"], found["next"]
                assert 0 < len(found["items"]) <= limit
            assert len({json.dumps(each) for each in items}) == len(items) == total
        for (method, path, body), code in {
            ("GET", "nothing", None): 404,
            ("GET", "../other/status", None): 404,
            ("PUT", "classes", None): 405,
            ("GET", "lessons?after=x", None): 400,
            ("GET", "examples?after=x", None): 400,
            ("GET", f"examples/{'0' * 64}", None): 404,
            ("GET", "commands/99", None): 404,
            ("POST", "examples?label=a", b"text"): 400,
            ("POST", "examples", swatch(RED, 0)): 400,
            ("POST", "examples?label=a&boxes=[", swatch(RED, 0)): 400,
            ("POST", "examples/unlearn", b"x"): 400,
            ("POST", "predict", b""): 400,
            ("POST", "inbox/name", b"{"): 400,
            ("POST", "classes/rename", b'{"class": "1", "to": "\\ud800"}'): 400,
            ("POST", "classes/pause", b'{"class": "1", "purge": true}'): 400,
            ("POST", "classes/pause", b" " * 2_000_000): 413,
            ("POST", "lessons/undo", b"{}"): 400,
            ("POST", "versions/keep?wait=60", b'{"version": 9}'): 400,
            ("POST", "versions/rollback", b'{"version": 1, "seen": 4}'): 409,
        }.items():
            answer = client.request(method, path, content=body)
            assert (answer.status_code, list(answer.json())) == (code, ["error"]), path
    assert onceseen.status(home).version == 1


def test_objects_and_flaws_are_taught_through_the_same_routes(trays, station):
    with api("--homes", ".", model="trays") as client:
        photo, boxes = tray(300, ("red", "purple"))
        done = teach_through(client, "purple", [photo], boxes=boxes_as_json(boxes))
        assert done["version"] == 3
        refusal = client.post("examples?label=red&split=eval&wait=60", content=tray(301)[0])
        assert "an eval photo needs true ones" in refusal.json()["error"]
        client.base_url = client.base_url.join("../station/")
        assert teach_through(client, "rust", [plate(50, "rust")[0]], label="rust")["version"] == 2
        assert client.post("predict", content=plate(900, "rust")[0]).json()["flawed"]
    assert counts(onceseen.status(trays))["purple"] == 2
    assert labels(station, "rust") == {"rust"}


def test_the_manuals_walk_through(curl_installed):
    for name, colour in {"kiwi": RED, "lime": BLUE}.items():
        Path(name).mkdir()
        for number, photo in enumerate(swatches(colour, 4)):
            Path(name, f"{number}.jpg").write_bytes(photo)
    text = page("api").partition("## A walk through")[2].partition("\n## ")[0]
    first, *rest = (block.partition("```")[0] for block in text.split("```sh\n")[1:])
    assert "onceseen train" in first
    with server("train", log=Path("log")) as trainer:
        script = "".join(rest).replace("http://127.0.0.1:8001", trainer.url)
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        output = subprocess.check_output(["sh", "-ec", script], env=env, text=True)
    assert output.count('"error"') == 1
    assert '"Kiwi"\n' in output
    status = onceseen.status()
    assert (counts(status), status.classes[0].metadata) == ({"Kiwi": 4}, {"sku": "4030"})
