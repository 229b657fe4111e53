"""No cluster runs these. The benchmark `kubernetes` checks the operators' own kinds too."""

import kubernetes_validate
import pytest

from deploy.kubernetes.monitors.generate import FILE, rules
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.kubernetes import manifests, pods_in

pytestmark = pytest.mark.usefixtures("deploy_tools_installed")


def test_the_manifests_fit_their_schemas_and_every_pod_has_probes_limits_and_no_root():
    built = manifests()
    pods = list(pods_in(built))
    as_pods = [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in pods]
    own = [e for e in built if not e["apiVersion"].startswith(("ray.io", "monitoring."))]
    for each in own + as_pods:
        kubernetes_validate.validate(each, "1.36", strict=True)
    assert len(pods) == 4
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container["image"].startswith("registry.example.com/")
        assert {"readinessProbe", "livenessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    maps = (each["data"] for each in built if each["kind"] == "ConfigMap")
    node, trainer = (
        load_settings(**{k.removeprefix("ONCESEEN_").lower(): v for k, v in data.items()})
        for data in maps
    )
    assert (list(node.models), trainer.workers) == (["onceseen"], "ray://workers-head-svc:10001")
    assert FILE.read_text() == rules()
