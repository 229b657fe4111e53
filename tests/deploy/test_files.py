"""The deployment's files, each through its own tool."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from onceseen_trainer.pipeline.settings import load_settings
from tests.support.compose import DEPLOY, resolved
from tests.support.manual import page
from tests.support.processes import server

pytestmark = pytest.mark.usefixtures("deploy_tools_installed")


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def test_every_alert_fires_in_one_case_and_not_in_another_and_is_in_the_runbook(
    prometheus_installed,
):
    command = ["promtool", "test", "rules", "alerts.test.yml"]
    subprocess.run(command, cwd=DEPLOY / "prometheus", check=True)
    (group,) = read("prometheus/alerts.yml")["groups"]
    alerts = {rule["alert"] for rule in group["rules"] if "alert" in rule}
    cases = [c for t in read("prometheus/alerts.test.yml")["tests"] for c in t["alert_rule_test"]]
    for fires in (True, False):
        assert {case["alertname"] for case in cases if bool(case["exp_alerts"]) == fires} == alerts
    runbook = (DEPLOY.parent / "docs/reference/runbook.md").read_text()
    assert set(re.findall(r"^#+ (Onceseen\w+)", runbook, re.M)) == alerts


def test_every_service_is_pinned_checked_given_a_volume_and_kept_on_loopback():
    services = resolved("compose.gpu.yaml")["services"]
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"]
        assert "volume" in {volume["type"] for volume in service["volumes"]}
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
    assert {name for name in services if "deploy" in services[name]} == {"trainer", "edge"}


def test_the_fleet_override_refuses_to_go_without_a_token():
    with pytest.raises(subprocess.CalledProcessError):
        resolved("compose.fleet.yaml", FLEET_TOKEN="")


def test_grafana_is_given_its_dashboards_and_their_source():
    grafana = resolved()["services"]["grafana"]
    mounts = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"]}
    (provider,) = read("grafana/provisioning/dashboards/onceseen.yaml")["providers"]
    (source,) = read("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    assert (source["url"], source["isDefault"]) == ("http://prometheus:9090", True)
    boards = [
        json.loads(file.read_text()) for file in mounts[provider["options"]["path"]].iterdir()
    ]
    assert {board["uid"] for board in boards} == {
        f"onceseen-{name}" for name in ("learning", "objects", "flaws", "fleet")
    }


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Grafana's SDK needs Python 3.11")
def test_the_dashboards_are_what_the_generator_writes():
    from deploy.grafana.generate import FOLDER, dashboards

    assert dashboards() == {file.name: file.read_text() for file in FOLDER.iterdir()}


def test_the_units_verify_and_their_commands_and_settings_make_a_fleet(learned_home, tmp_path):
    program, commands = Path(sys.executable).with_name("onceseen"), {}
    for file in (DEPLOY / "systemd").iterdir():
        text = file.read_text().replace("/opt/onceseen/bin/onceseen", str(program))
        text = re.sub(r"/(etc|var/lib)/onceseen", str(tmp_path), text)
        # The settings that are commented out must be real ones too.
        key = str(learned_home / "public-key.pem")
        text = text.replace(str(tmp_path / "public-key.pem"), key).replace("...", "t" * 16)
        Path(f"all-{file.name}").write_text(re.sub(r"^# (?=\w+ = )", "", text, flags=re.M))
        Path(file.name).write_text(text)
        if file.suffix == ".service":
            verify = ["systemd-analyze", "verify", f"./{file.name}"]
            done = subprocess.run(verify, capture_output=True, text=True)
            assert (done.returncode, done.stdout + done.stderr) == (0, "")
            assert "\nUser=onceseen\n" in text
            commands[file.stem] = re.findall(r"ExecStart=\S+ (.*)", text)[0].split()
    assert load_settings("all-trainer.toml").stream
    assert load_settings("all-edge.toml").public_key_file

    subprocess.run(["cp", "-r", learned_home, "home"], check=True)
    with (
        server(*commands["onceseen-trainer"], log=Path("trainer")) as trainer,
        server(*commands["onceseen-edge"], log=Path("edge"), models=trainer.url) as edge,
    ):
        edge.wait_for("Serving version 5")


def test_the_jetsons_drop_in_verifies_and_has_the_groups_of_the_guide():
    drop_in = (DEPLOY / "systemd" / "jetson.conf").read_text()
    (groups,) = re.findall(r"^SupplementaryGroups=(.*)", drop_in, re.M)
    (in_the_guide,) = re.findall(r"usermod --append --groups (\S+)", page("jetson"))
    assert groups.split() == in_the_guide.split(",") == ["video", "render"]

    unit = (DEPLOY / "systemd" / "onceseen-edge.service").read_text()
    Path("edge.service").write_text(unit.replace("/opt/onceseen/bin/onceseen", sys.executable))
    Path("edge.service.d").mkdir()
    verify = ["systemd-analyze", "verify", "./edge.service"]
    # The mistake shows that systemd reads the drop-in at all.
    for text, is_sound in {drop_in: True, drop_in.replace("[Service]", "[Unit]"): False}.items():
        Path("edge.service.d/jetson.conf").write_text(text)
        assert (subprocess.run(verify, capture_output=True).stderr == b"") == is_sound


def test_a_new_token_makes_compose_start_prometheus_anew():
    before, after = (resolved(FLEET_TOKEN=token)["services"]["prometheus"] for token in ("", "new"))
    assert before != after
