"""A real Prometheus server, and its linter."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial

import httpx

from tests.support.manual import ROOT
from tests.support.processes import background, free_port


@contextmanager
def prometheus(folder, **urls_by_job):
    """Yields a function that runs a PromQL query and gives its samples."""
    jobs = [
        {"job_name": job, "static_configs": [{"targets": [url.removeprefix("http://")]}]}
        for job, url in urls_by_job.items()
    ]
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address={address}",
    ]

    with background(command, folder / "prometheus.log") as started:
        started.wait_for("Server is ready")
        yield partial(ask, f"http://{address}")


def ask(url, expression):
    """A PromQL query's samples."""
    answer = httpx.get(f"{url}/api/v1/query", params={"query": expression}).json()
    assert answer["status"] == "success", (expression, answer)
    return [(row["metric"], float(row["value"][1])) for row in answer["data"]["result"]]


def lint_problems(scrape):
    command = ["promtool", "check", "metrics"]
    done = subprocess.run(command, input=scrape, capture_output=True, text=True)
    return done.stdout + done.stderr


def panel_queries(trainer, *dashboards):
    for name in dashboards:
        file = ROOT / "deploy" / "grafana" / "dashboards" / f"{name}.json"
        for panel in json.loads(file.read_text())["panels"]:
            for target in panel.get("targets", ()):
                query = target["expr"].replace("$trainer", trainer).replace("$node", ".*")
                query = query.replace("$model", ".*")
                yield query.replace("$__rate_interval", "5m")
