"""The manifests of the operators' own kinds, against the schemas in their releases. Needs Go."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import jsonschema
import yaml

from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from tests.support.kubernetes import manifests

_RAY = "github.com/ray-project/kuberay/ray-operator@v1.8.0"
_PROMETHEUS = "github.com/prometheus-operator/prometheus-operator@v0.85.0"
_SCHEMAS = {
    "RayCluster": (_RAY, "config/crd/bases/ray.io_rayclusters.yaml"),
    "PodMonitor": (_PROMETHEUS, "example/prometheus-operator-crd/*_podmonitors.yaml"),
    "PrometheusRule": (_PROMETHEUS, "example/prometheus-operator-crd/*_prometheusrules.yaml"),
}


def against_their_schemas(shop: Shop) -> Iterator[Row]:
    for manifest in (each for each in manifests() if each["kind"] in _SCHEMAS):
        module, pattern = _SCHEMAS[manifest["kind"]]
        found = subprocess.check_output(
            ["go", "mod", "download", "-json", module], cwd=shop.scratch
        )
        (file,) = Path(json.loads(found)["Dir"]).glob(pattern)
        versions = {v["name"]: v for v in yaml.safe_load(file.read_text())["spec"]["versions"]}
        schema = versions[manifest["apiVersion"].partition("/")[2]]["schema"]["openAPIV3Schema"]
        errors = [
            e.message for e in jsonschema.Draft4Validator(_strict(schema)).iter_errors(manifest)
        ]
        what = f"The {manifest['kind']}, against {module.rpartition('/')[2]}"
        yield Row(what, "; ".join(errors) or "valid", "valid", not errors)


def _strict(schema):
    """A cluster drops a misspelt field in silence."""
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else {}
    )
    return closed | {name: _strict(value) for name, value in schema.items()}
