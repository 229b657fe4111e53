"""The manifests, as Kustomize builds them."""

import subprocess

import yaml

from tests.support.compose import DEPLOY
from tests.support.processes import TOOLS


def manifests():
    built = subprocess.check_output([TOOLS / "kustomize", "build", DEPLOY / "kubernetes"])
    return list(yaml.safe_load_all(built))


def pods_in(value):
    """Every pod's template, however deep."""
    if isinstance(value, dict) and "containers" in value.get("spec", ()):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from pods_in(each)
