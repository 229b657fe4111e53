import gc
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import onceseen
from onceseen_protocol.progress import log
from tests.support.broker import LIBS, Broker
from tests.support.encoder import write_tiny_dinov2, write_tiny_encoder
from tests.support.parts import plates
from tests.support.photos import teach, write_digits
from tests.support.processes import TOOLS, forking, server
from tests.support.scenes import scenes
from tests.support.sightings import teach_colours
from tests.support.stores import seaweedfs

# Fixtures that need data, another program or an export, besides those named `..._installed`.
OUTSIDE = {"data", "browser", "s3", "tiny_dinov2"}
SLOW_FOLDERS = {"benchmarks", "deploy", "end_to_end", "gpu", "replay", "stored", "trained"}

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """`make test-fast` leaves out what is marked as slow, here or in its own file."""
    needs_more = any(name.endswith("_installed") or name in OUTSIDE for name in item.fixturenames)
    if needs_more or SLOW_FOLDERS & set(item.nodeid.split("/")):
        item.add_marker("slow")


def pytest_collection_finish():
    """Or the collector goes through all that torch has imported, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_programs(*names):
    for name in names:
        need(shutil.which(name), f"{name} is not installed")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the processes of a run, so that each encoder is exported once."""
    own = tmp_path_factory.getbasetemp()
    of_the_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return Path(os.environ.get("TEST_SHARED_FOLDER", of_the_run))


@pytest.fixture(scope="session", autouse=True)
def _test_settings(shared_folder, tiny_encoder):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("ONCESEEN_", "AWS_"))]:
            patch.delenv(name)
        patch.setenv("ONCESEEN_CACHE_DIR", str(shared_folder / "cache"))
        patch.setenv("ONCESEEN_ENCODER", str(tiny_encoder))
        patch.setenv("COLUMNS", "100")
        # Or each of some hundreds of commands compiles what it imports.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        with forking():
            yield


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_own_log():
    """A command that runs in this process sets up the log, which later tests must not inherit."""
    handlers, level, propagate = list(log.handlers), log.level, log.propagate
    yield
    log.handlers, log.propagate = handlers, propagate
    log.setLevel(level)


@pytest.fixture(scope="session")
def tiny_encoder(shared_folder):
    folder = shared_folder / "tiny"
    with FileLock(shared_folder / "tiny.lock"):
        return folder if folder.exists() else write_tiny_encoder(folder)


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="session")
def learned_home(tmp_path_factory, digits, _test_settings):
    """Ten digits, learned in five batches. Tests only read it."""
    home = tmp_path_factory.mktemp("learned") / "home"
    onceseen.learn(digits, home, classes_per_batch=2)
    return home


@pytest.fixture(scope="session")
def colours_home(tmp_path_factory, _test_settings):
    """It knows ten colours, and neither red nor blue. Tests only read it."""
    return teach_colours(tmp_path_factory.mktemp("colours") / "home")


@pytest.fixture(scope="session")
def tiny_dinov2(shared_folder):
    folder = shared_folder / "tiny-dinov2"
    with FileLock(shared_folder / "tiny.lock"):
        return folder if folder.exists() else write_tiny_dinov2(folder)


@pytest.fixture
def finding(tiny_dinov2, monkeypatch):
    """From here on, a new home finds objects."""
    for name, value in {"ENCODER": tiny_dinov2, "TASK": "objects", "PRESET": "fast"}.items():
        monkeypatch.setenv(f"ONCESEEN_{name}", str(value))


@pytest.fixture(scope="session")
def _trays_home(tmp_path_factory, tiny_dinov2, _test_settings):
    home = tmp_path_factory.mktemp("trays") / "home"
    records = scenes("first", range(10)) + scenes("test", range(100, 104), split="eval")
    teach(home, records, task="objects", encoder=str(tiny_dinov2), preset="fast")
    return home


@pytest.fixture
def trays(_trays_home, tmp_path, monkeypatch):
    """A home that finds red, green and blue counters. No setting says so."""
    monkeypatch.delenv("ONCESEEN_ENCODER", raising=False)
    return shutil.copytree(_trays_home, tmp_path / "trays")


@pytest.fixture
def inspecting(tiny_dinov2, monkeypatch):
    """From here on, a new home inspects parts."""
    for name, value in {"ENCODER": tiny_dinov2, "TASK": "flaws"}.items():
        monkeypatch.setenv(f"ONCESEEN_{name}", str(value))


@pytest.fixture(scope="session")
def _station_home(tmp_path_factory, tiny_dinov2, _test_settings):
    home = tmp_path_factory.mktemp("station") / "home"
    teach(home, plates("first", range(24)), task="flaws", encoder=str(tiny_dinov2))
    return home


@pytest.fixture
def station(_station_home, tmp_path, monkeypatch):
    """A home that has seen 24 good steel plates. No setting says so."""
    monkeypatch.delenv("ONCESEEN_ENCODER", raising=False)
    return shutil.copytree(_station_home, tmp_path / "station")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("TEST_DATA_DIR")
    need(folder and Path(folder).is_dir(), "TEST_DATA_DIR does not name the test data")
    return Path(folder)


@pytest.fixture(scope="session")
def kafka_installed():
    need_programs("java", "openssl")
    need(any(LIBS.glob("kafka_*.jar")), "Kafka's jars are missing; 'make test' gets them with mvn")


@pytest.fixture(scope="session")
def broker(tmp_path_factory, kafka_installed):
    with Broker.formatted(tmp_path_factory.mktemp("kafka")).running() as running:
        yield running


@pytest.fixture
def openssl_installed():
    need_programs("openssl")


@pytest.fixture
def kcat_installed():
    need_programs("kcat")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    need_programs("chromium")
    with sync_playwright() as playwright:
        camera = ["--use-fake-device-for-media-stream"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=camera)


@pytest.fixture
def prometheus_installed():
    need_programs("prometheus", "promtool")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    need_programs("weed")
    with seaweedfs(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def nginx_installed():
    need_programs("nginx")


@pytest.fixture
def curl_installed():
    need_programs("curl", "jq")


@pytest.fixture
def mosquitto_installed():
    need_programs("mosquitto")


@pytest.fixture(scope="session")
def deploy_tools_installed():
    need_programs("docker-compose", "prometheus-alertmanager", "systemd-analyze", "wget")
    need_programs(TOOLS / "python3.10", "kustomize")


@pytest.fixture(scope="module")
def edge(learned_home, tmp_path_factory):
    log = tmp_path_factory.mktemp("edge") / "log"
    with server("serve", "--home", learned_home, log=log) as node:
        node.wait_for("Serving version")
        yield node
