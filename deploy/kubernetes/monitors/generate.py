"""Writes the alerts as a PrometheusRule. Usage: python -m deploy.kubernetes.monitors.generate"""

import json
from pathlib import Path

import yaml

FILE = Path(__file__).with_name("rules.json")


def rules():
    alerts = yaml.safe_load((FILE.parents[2] / "prometheus" / "alerts.yml").read_text())
    about = {"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule"}
    return json.dumps(about | {"metadata": {"name": "onceseen"}, "spec": alerts}, indent=1) + "\n"


if __name__ == "__main__":
    FILE.write_text(rules())
