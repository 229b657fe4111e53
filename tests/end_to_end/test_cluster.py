"""Decoding and embedding on Ray."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

import onceseen
from onceseen_protocol.parallel import in_background
from tests.support.photos import counts, encoded, noise
from tests.support.processes import error_line, free_port, run
from tests.support.ray_cluster import ON_LOOPBACK, ray_cluster

# The twentieth image that is embedded kills its worker.
HOOK = """
import os, sys
if sys.orig_argv[1:] and any("default_worker" in each for each in sys.orig_argv):
    from onceseen_protocol.models.runtime import OnnxEncoder
    real = OnnxEncoder.embed
    def embed(self, pixels):
        with open({tally!r}, "a") as file:
            file.write(".")
            file.flush()
            if file.tell() == 20:
                os.kill(os.getpid(), 9)
        return real(self, pixels)
    OnnxEncoder.embed = embed
"""
# Whatever it holds is written to disk at once, and stays there.
SPILLING = {"RAY_object_spilling_threshold": "0", "RAY_min_spilling_size": "0"}
SPILLING |= {"RAY_free_objects_period_milliseconds": "100", "RAY_free_objects_batch_size": "100000"}


@contextmanager
def keeping_files(folder):
    """The largest that each file was seen to be, since Ray deletes some of them soon."""
    found = {}

    def look(stop):
        is_last = False
        while not is_last:
            is_last = stop.wait(0.05)
            for parent, _, names in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    with suppress(OSError):
                        if path.is_file() and path.stat().st_size > len(found.get(path, b"")):
                            found[path] = path.read_bytes()

    with in_background(look, patience=30):
        yield found


def head_of(home):
    return Path(home, "models", "versions", "000001.json").read_text().partition('"head"')[2][:90]


def test_a_worker_is_killed_and_the_model_equals_a_local_one_and_no_image_is_left(
    tmp_path, monkeypatch
):
    photos = [encoded(noise(seed, 256) // (1 + seed % 2)) for seed in range(40)]
    for seed, photo in enumerate(photos):
        Path(f"photos/{seed % 2}").mkdir(parents=True, exist_ok=True)
        Path(f"photos/{seed % 2}/{seed}.png").write_bytes(photo)
    for name, value in ON_LOOPBACK.items():
        monkeypatch.setenv(name, value)
    hook = HOOK.format(tally=str(tmp_path / "tally"))
    with ray_cluster(2, hook=hook, **SPILLING) as cluster, keeping_files(cluster.folder) as written:
        done = run("learn", "photos", "--home", "there", "--workers", cluster.address)
    assert "Working on this machine" not in done.stderr
    assert len(Path("tally").read_text()) > 40
    assert counts(onceseen.status("there")) == counts(onceseen.learn("photos", "here"))
    assert head_of("there") == head_of("here")
    assert any(
        "spill" in str(path) and len(data) > len(photos[0]) for path, data in written.items()
    )
    everything = b"".join(written.values())
    assert not any(photo[5000:5032] in everything for photo in photos)


def test_without_its_cluster_it_works_here_and_says_so(digits):
    done = run("learn", digits / "test", "--workers", f"ray://127.0.0.1:{free_port()}")
    assert done.stderr.count("Working on this machine") == 1
    assert len(onceseen.status().classes) == 10
    assert "setting threads" in error_line("learn", digits, "--workers", "4")
