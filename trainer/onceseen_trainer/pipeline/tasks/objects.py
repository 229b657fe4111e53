"""Finding objects. What each is, is learned as classes are, from the patches in its box. Where they
are is learned beside that, from tallies."""

from collections import defaultdict
from dataclasses import replace

from onceseen_protocol.boxes import FILE_BYTES, Box, edges_in
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Pixels, Preprocessing
from onceseen_protocol.images.views import Framing
from onceseen_protocol.models.manifest import Metrics
from onceseen_protocol.models.objects import OnnxFinder, Proposals
from onceseen_protocol.models.runtime import Floats, OnnxHead
from onceseen_protocol.parallel import map_in_threads
from onceseen_trainer.evaluation.detection import Scene, SceneScores, score_scenes
from onceseen_trainer.home.images import SCENES, SHAPES
from onceseen_trainer.home.spool import Place
from onceseen_trainer.learners.pretrained.finder import export_finder
from onceseen_trainer.learners.pretrained.patches import Layout, Patches
from onceseen_trainer.pipeline.embed import Embedded
from onceseen_trainer.pipeline.intake.sorting import image_changes
from onceseen_trainer.pipeline.probes import ProbeSet
from onceseen_trainer.pipeline.readers.scenes import NO_BOXES
from onceseen_trainer.pipeline.tasks.classes import Classes, Embedding, Exported, Exporting
from onceseen_trainer.pipeline.tasks.scene_embedding import box_of, embed_scenes
from onceseen_trainer.pipeline.tasks.scene_probes import Packed, unpacked
from onceseen_trainer.pipeline.total import Total


class Objects(Classes):
    alters = False
    checked_images = 1

    def embed(self, job: Embedding) -> Embedded:
        return embed_scenes(job)

    def pooled(self, output: Floats, pixels: Pixels, place: Place | None = None) -> Floats:
        return Patches(output, pixels.shape).embedding(box_of(place))

    def export(self, job: Exporting) -> Exported:
        named, draft = super().export(job), job.draft
        job.watch.lap("evaluate")
        finder = _finder(draft.total, named.head, draft.setup.preprocessing)
        job.watch.lap("export")
        found = earlier = _measured(job, finder, named.head, draft.total.probes)
        again, before = named.again, job.home.state().probes
        if again is not None:
            if before.get(SCENES) != draft.total.probes.probes.get(SCENES):
                earlier = _measured(job, finder, named.head, ProbeSet(job.home.blobs, before))
            looked_for = {k.name for k in job.classes if k.score and k.score.ap50 is not None}
            names = looked_for - draft.remeasured
            again = again | {n: score for n, score in earlier.by_class.items() if n in names}
        return replace(
            named,
            scores=named.scores | found.by_class,
            again=again,
            fields={"finder": job.home.blobs.add(finder)},
            metrics=Metrics(count_error=found.count_error),
        )


def _finder(total: Total, head: bytes, how: Preprocessing) -> bytes:
    tallies = total.tallies
    classes = [tallies[label] for label in sorted(tallies.keys() - {SCENES, SHAPES})]
    if not (classes and {SCENES, SHAPES} <= tallies.keys()):
        raise OnceseenError(f"{NO_BOXES}.")
    layout = Layout.of_embeddings(how.shape, OnnxHead(head).embedding_size)
    return export_finder(tallies[SCENES], tallies[SHAPES], classes, layout)


def _measured(job: Exporting, finding: bytes, naming: bytes, probes: ProbeSet) -> SceneScores:
    finder, head = OnnxFinder(finding), OnnxHead(naming)
    changes = image_changes(job.batch, job.home)

    def label_of(digest: bytes) -> str | None:
        """Once the batch is committed."""
        learned = changes[digest] if digest in changes else job.home.images.find(digest)
        return learned and learned.label

    def run(scene: Packed) -> tuple[Proposals, Framing, tuple[bytes, ...]]:
        grid, framing, hashes = unpacked(scene)
        return finder.run(grid, framing, head), framing, tuple(hashes)

    kept, photos = probes.eval_rows(SCENES), defaultdict(list)
    results = map_in_threads(run, kept.values(), job.embedder.threads)
    for digest, (proposals, framing, hashes) in zip(kept, results, strict=True):
        photos[digest[:FILE_BYTES], hashes].append((proposals, framing))
    scenes = []
    for (_, hashes), tiles in photos.items():
        boxes = [Box(name, edges_in(each)) for each in hashes if (name := label_of(each))]
        truths = [box for box in boxes if any(f.owns(box.edges)[0] for _, f in tiles)]
        # One that has lost its boxes has not become background.
        if truths or not hashes:
            scenes.append(Scene(truths, Proposals.joined([each for each, _ in tiles])))
    return score_scenes(scenes, [known.name for known in job.classes], is_fully_boxed=False)
