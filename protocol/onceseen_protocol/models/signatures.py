"""Ed25519 signatures over a manifest's bytes. The manifest's digests cover the rest."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import write_atomically

_PEM = serialization.Encoding.PEM


class PublicKey:
    def __init__(self, path: Path) -> None:
        try:
            key = serialization.load_pem_public_key(path.read_bytes())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise OnceseenError(
                f"{path} is not an Ed25519 public key. Copy public-key.pem from the trainer's home."
            )
        self._key, self._path = key, path

    def check(self, data: bytes, signature: bytes, name: str) -> None:
        try:
            self._key.verify(signature, data)
        except InvalidSignature:
            raise OnceseenError(
                f"{name} was altered, or is not signed by the trainer of {self._path}"
            ) from None


class SigningKey:
    """Makes the files that are missing."""

    def __init__(self, private: Path, public: Path) -> None:
        if not private.exists():
            if public.exists():
                raise DamagedFileError(
                    f"{private} is missing. Restore it from a backup, or delete {public.name} "
                    "and give every edge node the new one."
                )
            layout = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            made = Ed25519PrivateKey.generate().private_bytes(_PEM, *layout)
            write_atomically(private, [made], mode=0o600)
        try:
            key = serialization.load_pem_private_key(private.read_bytes(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise DamagedFileError(f"{private} is damaged. Restore it from a backup.")
        if not public.exists():
            form = serialization.PublicFormat.SubjectPublicKeyInfo
            write_atomically(public, [key.public_key().public_bytes(_PEM, form)])
        self._key = key

    def sign(self, data: bytes) -> bytes:
        return self._key.sign(data)
