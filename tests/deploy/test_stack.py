"""The whole loop as Compose would run it, under a real Prometheus and Alertmanager."""

import math
import re
import shutil

import httpx
import pytest

import onceseen
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.compose import DEPLOY, Stack, resolved
from tests.support.photos import digit, digit_records, seal, write
from tests.support.processes import run, wait_until
from tests.support.prometheus import ask, lint_problems, panel_queries

TOKEN = "fleet-0123456789abcdef"
ODD_NAME = 'crème "brûlée" \\ {x}\nnext'


def test_every_service_starts_every_panel_has_data_and_alerts_arrive(
    kafka_installed, prometheus_installed, deploy_tools_installed, learned_home, digits, tmp_path
):
    project = resolved("compose.fleet.yaml", FLEET_TOKEN=TOKEN)
    # The GPU override's node, on a machine that has no GPU for it.
    with_gpu = resolved("compose.gpu.yaml", FLEET_TOKEN=TOKEN, FEEDBACK="none")
    project["services"]["edge"] = with_gpu["services"]["edge"]
    state = tmp_path / "trainer" / "var" / "lib" / "onceseen"
    shutil.copytree(load_settings().cache_dir / "encoders", state / "cache/encoders")
    services = "kafka", "edge", "prometheus", "alertmanager", "trainer"
    with Stack(project, tmp_path).up(*services) as stack:

        def query(expression):
            return ask(stack.url("prometheus"), expression)

        [(labels, unmeasured)] = wait_until(lambda: query("onceseen_accuracy_ratio"))
        assert math.isnan(unmeasured)

        stream = stack.url("kafka").replace("http", "kafka") + "/images"
        run("send", digits, "--to", stream, "--classes-per-batch", 2)
        onceseen.send_images([(digit(0, 90), ODD_NAME)], stream)
        wait_until(lambda: len(query("onceseen_model_version == 6")) == 2)
        status = onceseen.status(state / "home")
        assert status.accuracy > 0.7
        assert query("onceseen_accuracy_ratio")[0][1] == pytest.approx(status.accuracy)
        assert query("onceseen_forgetting_ratio")[0][1] == pytest.approx(status.forgetting)
        assert query("onceseen_probe_info")[0][0]["probe"] == "eval"
        by_class = {labels["class"] for labels, _ in query("onceseen_class_forgetting_ratio")}
        assert by_class == {*"0123456789", ODD_NAME}
        assert len(query("onceseen_batch_forgetting_ratio")) == 6

        edge, till = stack.url("edge"), {"camera": "till"}
        answers = [
            httpx.post(f"{edge}/predict", content=digit(7, 0), params=till).json()
            for _ in range(12)
        ]
        assert {answer["label"] for answer in answers} == {"7"}
        # An increase needs a sample from before it.
        wait_until(lambda: query("onceseen_feedback_total == 0"), 30)
        for answer in answers:
            httpx.post(f"{edge}/feedback", json={"id": answer["id"], "label": "7"})
        httpx.post(f"{edge}/predict", content=digit(7, 1), params=till)
        wait_until(lambda: query("onceseen_feedback_total == 12"), 30)
        write(stream, [*digit_records(0, range(40, 90, 2), "more"), seal("more")])
        write(stream, [*digit_records(0, [*range(41, 90, 2), *range(120, 175)], "b", label="O")])
        write(stream, [seal("b")])

        def alerts():
            found = httpx.get(f"{stack.url('alertmanager')}/api/v2/alerts").json()
            return {alert["labels"]["alertname"] for alert in found}

        wait_until(lambda: alerts() >= {"OnceseenUpdateHeld", "OnceseenNodeOnCpu"})
        for expression in panel_queries(labels["instance"], "learning", "fleet"):
            values = [value for _, value in query(expression)]
            assert any(map(math.isfinite, values)), expression

        rules = (DEPLOY / "prometheus" / "alerts.yml").read_text()
        for name in set(re.findall(r"onceseen[_:]\w+", rules)):
            assert query(name), name
        (group,) = httpx.get(f"{stack.url('prometheus')}/api/v1/rules").json()["data"]["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}

        assert httpx.get(f"{stack.url('trainer')}/metrics").status_code == 401
        for service in ("trainer", "edge"):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            scrape = httpx.get(f"{stack.url(service)}/metrics", headers=headers)
            assert lint_problems(scrape.text) == ""
