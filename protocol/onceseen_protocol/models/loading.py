"""From a manifest to the model of its task."""

from collections.abc import Callable

from onceseen_protocol.files import FileRef
from onceseen_protocol.models.flaws import FlawModel, OnnxBank
from onceseen_protocol.models.manifest import Manifest
from onceseen_protocol.models.objects import OnnxFinder, SceneModel
from onceseen_protocol.models.runtime import Model, OnnxEncoder, OnnxHead


def model_of(manifest: Manifest, encoder: OnnxEncoder, read: Callable[[FileRef], bytes]) -> Model:
    head = OnnxHead(read(manifest.head))
    if manifest.finder:
        return SceneModel(manifest, encoder, head, OnnxFinder(read(manifest.finder)))
    if manifest.products:
        banks = [OnnxBank(read(product.bank)) for product in manifest.products]
        return FlawModel(manifest, encoder, head, banks)
    return Model(manifest, encoder, head)
