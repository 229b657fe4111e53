"""A home's newest version, for the threads that run beside the loop."""

import threading

from onceseen_protocol.models.loading import model_of
from onceseen_protocol.models.runtime import Model
from onceseen_trainer.encoders.embedder import encoder_in
from onceseen_trainer.home.home import Home


class NewestModel:
    """It loads on first use, so a trainer that nobody asks pays nothing."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._loading = threading.Lock()

    def of(self, home: Home) -> Model | None:
        with self._loading:
            before = self._model
            if before and before.manifest.version == home.versions.newest():
                return before
            if not (release := home.state().release):
                return None
            manifest = release.manifest
            if before and before.manifest.encoder == manifest.encoder:
                encoder = before.encoder
            else:
                encoder = encoder_in(home.blobs.verified_path(manifest.encoder.cpu_file))
            self._model = model_of(manifest, encoder, home.blobs.read)
            return self._model
