"""Inspecting parts. Every label has a bank of patches, and one label means good."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.flaws import FlawModel, with_look
from onceseen_protocol.models.manifest import Product, Thresholds
from onceseen_protocol.models.runtime import Floats, Model
from onceseen_trainer.home.spool import Decoded
from onceseen_trainer.learners.banks import Bank
from onceseen_trainer.learners.patch_sets import unit
from onceseen_trainer.learners.pretrained.inspector import WORST, Inspectors
from onceseen_trainer.learners.pretrained.patch_bank import PatchBank
from onceseen_trainer.learners.scores import KnownClass, Score
from onceseen_trainer.pipeline.edits.names import good_label, no_good_left
from onceseen_trainer.pipeline.embed import Embedded
from onceseen_trainer.pipeline.gate import Gate
from onceseen_trainer.pipeline.tasks.classes import Classes, Embedding, Exported, Exporting
from onceseen_trainer.pipeline.tasks.part_checking import findings_in
from onceseen_trainer.pipeline.tasks.part_embedding import EmbeddedParts, embed_parts
from onceseen_trainer.pipeline.tasks.part_measuring import PartMeasurement
from onceseen_trainer.pipeline.total import Total

_SIGHTED_PATCHES = 16
_SCORE_TOLERANCE = 0.01


class Flaws(Classes):
    alters = False
    # A part near the threshold may pass as a JPEG, and was rejected all the same.
    keeps_every_sighting = True

    def embed(self, job: Embedding) -> Embedded:
        good = good_label(job.draft.setup, job.draft.before.classes)
        return embed_parts(job, _banks(job.draft.total).get(good, Bank()))

    def sighted(self, model: Model, thing: Decoded) -> Floats:
        """Its look, and its worst patches in order."""
        assert isinstance(model, FlawModel)
        rows = with_look([model.encoder.embed(tile) for tile in thing.pixels])
        worst = np.argsort(-model.inspect(rows)[1])[:_SIGHTED_PATCHES]
        return rows[[0, *(worst + 1)]].ravel()

    def for_grouping(self, sighted: Floats) -> Floats:
        return unit(sighted.reshape(_SIGHTED_PATCHES + 1, -1)[1 : WORST + 1].mean(axis=0))

    def examine(self, job: Embedding, things: Embedded, gate: Gate) -> None:
        assert isinstance(things, EmbeddedParts)
        draft, served = job.draft, gate.served_model(job.embedder)
        good = good_label(draft.setup, draft.before.classes)
        draft.findings += findings_in(
            things, good, served if isinstance(served, FlawModel) else None
        )

    def export(self, job: Exporting) -> Exported:
        draft, budget, banks = job.draft, job.reject_budget, _banks(job.draft.total)
        if (good := good_label(draft.setup, job.classes)) not in banks:
            raise OnceseenError(no_good_left(good))
        inspectors = Inspectors(banks[good], {k: b for k, b in banks.items() if k != good}, budget)
        files = [job.home.blobs.add(each.export()) for each in inspectors.each]
        job.watch.lap("export")
        found = PartMeasurement(inspectors, good, draft.total.probes, budget)
        verdicts = found.on_eval(draft.total.probes), found.held_out(banks)
        products = tuple(
            Product(
                bank=file,
                kinds=tuple(each.flaws),
                threshold=round(threshold, 6),
                images=each.good.count,
                calibration_images=photos,
            )
            for each, file, (threshold, photos) in zip(
                inspectors.each, files, found.thresholds, strict=True
            )
        )
        thresholds = Thresholds(
            reject_budget=budget,
            calibrated_on="mixed" if found.on_eval_photos else "held_out",
            calibration_images=sum(product.calibration_images for product in products),
        )
        return Exported(
            inspectors.export_head(),
            thresholds,
            found.scores(*verdicts, [known.name for known in job.classes]),
            _on_earlier_photos(job, found) if job.teaches else None,
            partial(_check, inspectors),
            {"good": good, "products": products},
            found.metrics(*verdicts),
        )


def _banks(total: Total) -> dict[str, Bank]:
    assert isinstance(total.learner, PatchBank)
    banks = total.learner.banks
    return {label: banks[target] for target, label in enumerate(total.images) if target in banks}


def _on_earlier_photos(job: Exporting, found: PartMeasurement) -> dict[str, Score]:
    """So a second product's photos do not hide what it does to the first."""
    before, changed = job.draft.before, job.draft.remeasured
    measured: Sequence[KnownClass] = [k for k in job.classes if k.score and k.name not in changed]
    if not (names := {known.name for known in measured}.intersection(before.total.images)):
        return {}
    total = Total.of(job.home.blobs, job.draft.setup, before)
    on_eval = found.on_eval(total.probes)
    held_out = found.held_out(
        {k: b for k, b in _banks(total).items() if k in names - on_eval.keys()}
    )
    scores = found.scores(on_eval, held_out, list(total.images))
    return {
        known.name: now
        for known in measured
        if known.score and (now := scores.get(known.name)) and now.total == known.score.total
    }


def _check(inspectors: Inspectors, model: Model) -> None:
    assert isinstance(model, FlawModel)
    for inspector, bank in zip(inspectors.each, model.banks, strict=True):
        # Between two of its patches lies something that it does not know.
        own = [s.patches for samples in inspector.flaws.values() for s in samples[:1]]
        rows = unit(np.vstack([*own, inspector.good.patches[:_SIGHTED_PATCHES]]))
        rows = unit(
            np.resize(np.vstack([rows, rows + rows[::-1]]), (len(rows) + 64, rows.shape[1]))
        )
        if not abs(bank.run(rows).score - inspector.run(rows).score) <= _SCORE_TOLERANCE:
            raise OnceseenError(
                "The exported bank gives other scores than the learner. Nothing was published. "
                "Please report this fault."
            )
