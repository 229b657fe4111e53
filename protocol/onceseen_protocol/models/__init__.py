"""Published models: their manifest, their store, and running them."""

from pathlib import Path
from typing import TYPE_CHECKING

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.http_store import HttpStore
from onceseen_protocol.models.store import FolderStore
from onceseen_protocol.settings import Settings
from onceseen_protocol.text import looks_like_address

if TYPE_CHECKING:
    from onceseen_protocol.models.s3_store import S3Store


def open_store(location: str, settings: Settings) -> "FolderStore | HttpStore | S3Store":
    if location.lower().startswith(("http://", "https://")):
        return HttpStore(location, settings)
    if location.lower().startswith(("s3:", "s3//")):
        # Only a node that uses obstore pays for its memory.
        from onceseen_protocol.models.s3_store import S3Store

        return S3Store(location, settings)
    if looks_like_address(location):
        raise OnceseenError(
            "A model store is a folder, or an address that starts with http(s):// or s3://."
        )
    root = Path(location).expanduser()
    if root.is_file():
        raise OnceseenError(f"{root} is a file. A model store is a folder, such as HOME/models.")
    # People name the home when they mean its store.
    return FolderStore(root / "models" if (root / "home.db").exists() else root)
