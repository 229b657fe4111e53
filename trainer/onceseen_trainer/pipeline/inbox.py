"""Keeping the inbox current: taking in sightings, marking what the model now recognises, and
grouping the rest. It has a thread of its own, so that it goes on while a batch is learned."""

import json
import threading
import time
from contextlib import AbstractContextManager, suppress
from functools import partial

import numpy as np

from onceseen_protocol.errors import BadImageError, BadRecordError
from onceseen_protocol.models.runtime import Floats, Model
from onceseen_protocol.parallel import in_background
from onceseen_protocol.progress import log
from onceseen_protocol.sightings import Sighting
from onceseen_protocol.streams.interface import Delivery, Reader, RecordsLostError, damage_of
from onceseen_protocol.streams.unknowns import Unknowns
from onceseen_trainer.evaluation.grouping import find_groups
from onceseen_trainer.home.faults import Faults
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.inbox import Verdict
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.pipeline.intake.sharing import FOREIGN, Sharing
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.tasks.catalogue import TASKS
from onceseen_trainer.pipeline.total import Total

_POSITIONS = "sighting_positions"
_RECORDS_AT_ONCE = 32
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_AFTER_A_FAULT = 3
# Under a steady flow, grouping takes no more than this share of the time.
_GROUPING_SHARE = 0.2


class InboxKeeper:
    def __init__(self, settings: TrainerSettings, sharing: Sharing | None = None) -> None:
        self._settings, self._sharing, self._newest = settings, sharing, NewestModel()
        self._unknowns = Unknowns(settings.unknowns, settings) if settings.unknowns else None
        self._reader: Reader | None = None
        self._grouped: tuple[object, ...] | None = None
        self._may_group_at = 0.0

    def running(self, faults: Faults) -> AbstractContextManager[None]:
        return in_background(partial(self._follow, faults), patience=2)

    def catch_up(self, home: Home) -> None:
        """Once, in the caller's thread."""
        try:
            while self._step(home) or (self._reader and not self._reader.caught_up()):
                pass
            self._may_group_at = 0
            self._step(home)
        finally:
            self._disconnect()

    def _follow(self, faults: Faults, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with Home(self._settings.home) as home:
                    while not stop.wait(0 if self._step(home) else _SECONDS_BETWEEN_LOOKS):
                        faults.clear("unknowns")
            except Exception as error:  # Whatever it is, the images must go on expiring.
                faults.report("unknowns", f"Unknowns do not reach the inbox: {error}")
            finally:
                self._disconnect()
            stop.wait(_SECONDS_AFTER_A_FAULT)

    def _disconnect(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _step(self, home: Home) -> bool:
        """Says whether there may be more at once. Reading comes last, as it is what fails."""
        home.inbox.expire()
        if not (version := home.versions.newest()):
            return False
        self._judge_again(home, version)
        waiting = home.inbox.fingerprint()
        if waiting != self._grouped and (started := time.monotonic()) >= self._may_group_at:
            _group(home)
            self._grouped = waiting
            self._may_group_at = started + (time.monotonic() - started) / _GROUPING_SHARE
        return self._read(home)

    def _read(self, home: Home) -> bool:
        if not self._unknowns:
            return False
        is_new = self._reader is None
        reader = self._reader or self._unknowns.reader(f"onceseen-{home.id[:12]}")
        if is_new and self._sharing:
            reader = self._sharing.reader_for(self._settings.model, reader)
        self._reader = reader
        if reader.refresh() or is_new:
            reader.acknowledge(reader.seek(home.streams.positions(_POSITIONS).get(reader.id, {})))
        try:
            deliveries = reader.read(_RECORDS_AT_ONCE)
        except RecordsLostError as lost:
            # They are meant to expire.
            home.streams.move(reader.id, lost.positions, _POSITIONS)
            return True
        if deliveries:
            self._take(home, reader, deliveries)
        return bool(deliveries)

    def _take(self, home: Home, reader: Reader, deliveries: list[Delivery]) -> None:
        model, found = self._newest.of(home), []
        assert model
        for delivery in (each for each in deliveries if each.record is not FOREIGN):
            try:
                if damage := damage_of(delivery.record):
                    raise BadRecordError(damage)
                sighting = Sighting.parse(delivery.record)
                seen_at = min(delivery.timestamp_ms / 1000, time.time()) - sighting.age_seconds
                expires_at = seen_at + self._settings.unknowns_hours * 3600
                if expires_at < time.time():
                    continue
                if bool(sighting.box) != (model.manifest.task == "objects"):
                    raise BadRecordError("it comes from a model of another task")
                embedding = _embedded(home, model, sighting.image, sighting.digest)
                verdict = self._verdict(model, embedding)
                if TASKS[model.manifest.task].keeps_every_sighting or not verdict.suggestion:
                    found.append((sighting, seen_at, expires_at, verdict))
            except (BadRecordError, BadImageError) as error:
                log.warning("Skipped %s offset %d: %s", reader.name, delivery.offset, error)
        with home.transaction():
            for each in found:
                home.inbox.add(*each)
            home.inbox.expire(self._settings.max_sightings)
            home.streams.move(
                reader.id, {d.partition: d.offset + 1 for d in deliveries}, _POSITIONS
            )
        reader.acknowledge(home.streams.positions(_POSITIONS)[reader.id])

    def _verdict(self, model: Model, embedding: Floats) -> Verdict:
        prediction = model.judge(embedding)
        answer = None if prediction.doubts(self._settings.doubt_below) else prediction.label
        nearest = json.dumps({each.label: each.confidence for each in prediction.top})
        encoder = model.manifest.encoder.cpu_file.sha256
        return Verdict(
            prediction.version, nearest, answer, encoder, embedding.astype(np.float32).tobytes()
        )

    def _judge_again(self, home: Home, version: int) -> None:
        if not ((stale := home.inbox.embeddings(version)) and (model := self._newest.of(home))):
            return
        verdicts: dict[int, Verdict | None] = dict.fromkeys(stale)
        for number, (encoder, embedding) in stale.items():
            if encoder == model.manifest.encoder.cpu_file.sha256:
                verdicts[number] = self._verdict(model, np.frombuffer(embedding, np.float32))
                continue
            # One that can no longer be read goes.
            with suppress(BadImageError, KeyError):
                digest, _, image = home.inbox.images([number])[number]
                verdicts[number] = self._verdict(model, _embedded(home, model, image, digest))
        with home.transaction():
            home.inbox.delete([number for number in verdicts if not verdicts[number]])
            for number, verdict in verdicts.items():
                if verdict:
                    home.inbox.judge(number, verdict)


def _embedded(home: Home, model: Model, image: bytes, digest: bytes) -> Floats:
    setup = home.setup()
    assert setup
    *_, thing = reader_for(setup.learning).sighted(image, digest, "", model.manifest.preprocessing)
    return TASKS[model.manifest.task].sighted(model, thing)


def _group(home: Home) -> None:
    recognised = home.inbox.recognised()
    waiting = {n: each for n, each in home.inbox.embeddings().items() if n not in recognised}
    if not (waiting and (setup := home.setup())):
        return
    whitens, numbers = method_for(setup.learning).whitens, list(waiting)
    learner = Total.of(home.blobs, setup, home.state()).learner if whitens else None
    kept = (np.frombuffer(each, np.float32) for _, each in waiting.values())
    embeddings = np.stack([*map(TASKS[setup.learning.task].for_grouping, kept)])
    groups = find_groups(embeddings, learner)
    firsts = {numbers[member]: numbers[group[0]] for group in groups for member in group}
    home.inbox.regroup({number: firsts.get(number) for number in numbers})
