"""Making the home's store hold every version that the home keeps, and saying where it does not.
Both compare the store with the database, so neither needs to know what was cut off or damaged."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import FileRef, write_atomically
from onceseen_protocol.models.manifest import Manifest, parse_document
from onceseen_protocol.models.signatures import PublicKey, SigningKey
from onceseen_protocol.models.store import (
    POINTER,
    STABLE,
    Release,
    file_name,
    manifest_name,
    signature_name,
)
from onceseen_protocol.text import a_few
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.intact import is_still_intact

_WRITING: dict[Path, threading.Lock] = {}


def writing(home: Home) -> threading.Lock:
    """The loop and the thread that mends the store take turns."""
    return _WRITING.setdefault(home.path, threading.Lock())


def publish(home: Home) -> list[str]:
    """Needs the home's lock. Writes what is missing or damaged, and gives those names."""
    with writing(home):
        key = SigningKey(home.path / "signing-key.pem", home.public_key_file)
        releases = _kept_releases(home)
        written: list[str] = []
        if releases and not _is_ahead(home, releases[0]):
            # Nodes wait for the current one.
            written += _write(home, releases[0], key, [POINTER, *_stable_for(home, releases[0])])
            for release in releases[1:]:
                # One that is past mending must not stop the learning. `status` goes on naming it.
                with suppress(DamagedFileError):
                    written += _write(home, release, key, _stable_for(home, release))
        return written


def _write(home: Home, release: Release, key: SigningKey, pointers: list[str]) -> Iterator[str]:
    """In this order, so that nothing ever names a missing file."""
    root, version = home.store.root, release.manifest.version
    for file in release.manifest.files:
        if not is_still_intact(root / file_name(file), file):
            write_atomically(root / file_name(file), home.blobs.chunks_if_intact(file))
            yield file_name(file)
    documents = {signature_name(version): key.sign(release.data)} | _documents(release, pointers)
    for name, data in documents.items():
        if not is_still_intact(root / name, FileRef.of(data)):
            write_atomically(root / name, [data])
            yield name


def store_problem(home: Home) -> str | None:
    """Only reads. None if the store matches the home."""
    releases = _kept_releases(home)
    problem = _problem(home, releases) if releases else None
    # A trainer may have moved on meanwhile, and pruned what was looked for.
    if problem and (now := _kept_releases(home)) != releases:
        return _problem(home, now)
    return problem


def _problem(home: Home, releases: list[Release]) -> str | None:
    root, version = home.store.root, releases[0].manifest.version
    if _is_ahead(home, releases[0]):
        return (
            f"{root} has a version {home.store.highest_version()} that the home lacks, as after a "
            "restore. The next batch publishes under a higher number, and so does "
            f"'onceseen rollback {version}'."
        )
    wrong = dict.fromkeys(n for r in releases for n in _wrong_in(home, r, r is releases[0]))
    missing = [name for name in wrong if not (root / name).exists()]
    found = [] if home.is_published() else [f"it does not offer version {version}"]
    if missing:
        found.append(f"it lacks {a_few(missing)}")
    if damaged := [name for name in wrong if name not in missing]:
        found.append(f"it has a damaged or outdated {a_few(damaged)}")
    if home.versions.is_purging() or home.versions.purged().intersection(home.store.versions()):
        found.append("purged versions are not all deleted yet")
    if not found:
        return None
    return (
        f"The store {root} does not match the home: {'; '.join(found)}. A running trainer mends "
        "that by itself. Otherwise run 'onceseen train --once'."
    )


def _wrong_in(home: Home, release: Release, is_current: bool) -> Iterator[str]:
    pointers = [POINTER] * is_current + _stable_for(home, release)
    files = {name: FileRef.of(data) for name, data in _documents(release, pointers).items()}
    files |= {file_name(file): file for file in release.manifest.files}
    yield from (name for name in files if not is_still_intact(home.store.root / name, files[name]))
    # The private key may be closed to whoever asks. A home of format 1 has neither key yet.
    if home.public_key_file.exists():
        name = signature_name(release.manifest.version)
        try:
            signature = (home.store.root / name).read_bytes()
            PublicKey(home.public_key_file).check(release.data, signature, name)
        except (OSError, OnceseenError):
            yield name


def _stable_for(home: Home, release: Release) -> list[str]:
    return [STABLE] * (release.manifest.version == home.versions.stable())


def _documents(release: Release, pointers: list[str]) -> dict[str, bytes]:
    pointer = release.pointer.model_dump_json().encode()
    return {manifest_name(release.manifest.version): release.data} | dict.fromkeys(
        pointers, pointer
    )


def _kept_releases(home: Home) -> list[Release]:
    """The current one first."""
    return [
        Release(parse_document(Manifest, data, DATABASE), data)
        for data in map(str.encode, home.versions.manifests())
    ]


def _is_ahead(home: Home, current: Release) -> bool:
    """A home from a backup leaves its store alone until it has a newer version."""
    return home.store.highest_version() > current.manifest.version
