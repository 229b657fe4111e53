"""What a commit saves. Large parts are files, named here by their digests."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from onceseen_protocol.files import FileRef
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.models.manifest import Encoder, Manifest, Metrics, ProbeKind
from onceseen_protocol.models.store import Release
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.learners.scores import (
    ClassProbeKind,
    Finding,
    Frozen,
    KnownClass,
    RunningMean,
)


class Probe(Frozen):
    kind: ClassProbeKind
    form: Literal["embeddings", "pixels"]
    images: int
    file: FileRef


class Setup(Frozen):
    """A home's settings. They stand beside its versions, so a rollback leaves them as they are.
    Only an `Upgrade` overrides any."""

    learning: KeptSettings
    # Settings of the gate, pruning and limits, as last given.
    policy: dict[str, JsonValue] = Field(default_factory=dict)
    preprocessing: Preprocessing


class Upgrade(Frozen):
    """A move to another encoder."""

    # What it changes in the home's setup, as a JSON merge patch.
    setup: dict[str, dict[str, JsonValue]]
    encoder: Encoder
    # The last version on the encoder before. What that had learned is now an estimate.
    after_version: int


class Comparison(Frozen):
    """Two encoders' models, on photos that shaped neither."""

    # Of the photos that the old model knew, those that the new one gives the same class.
    agreement: float
    site_images: int
    eval_images: int
    accuracy_before: float | None
    accuracy_after: float | None


class Lesson(Frozen):
    """A learned batch that can still be taken away."""

    id: int
    file: FileRef
    # Of each of the file's parts, as they are called now.
    labels: tuple[str, ...]


class Base(Frozen):
    """All that was learned outside the lessons."""

    learner: FileRef | None = None
    # By label, in the learner's order.
    images: dict[str, int] = Field(default_factory=dict)
    probes: dict[str, Probe] = Field(default_factory=dict)

    def files(self) -> list[FileRef]:
        return [*filter(None, [self.learner]), *(probe.file for probe in self.probes.values())]


class Combination(Frozen):
    """Several homes' lessons, to take the place of all that this one has."""

    sites: tuple[str, ...]
    # The version that it was worked out on.
    after_version: int
    base: Base
    lessons: tuple[Lesson, ...]
    classes: tuple[KnownClass, ...]
    # The labels that lose images by it.
    remeasured: tuple[str, ...]
    findings: tuple[Finding, ...]


class State(Frozen):
    # None until the first batch, if that trains or adapts the network.
    encoder: Encoder | None = None
    upgrade: Upgrade | None = None
    # The sum of the base and the lessons. An earlier version that has those does without it.
    learner: FileRef | None = None
    # Without lessons there is no base, since it would equal the sum.
    base: Base | None = None
    lessons: tuple[Lesson, ...] = ()
    # In order of arrival, which is the order of the head's scores.
    classes: list[KnownClass] = Field(default_factory=list)
    # By label. Eval images may come before their class does.
    probes: dict[str, Probe] = Field(default_factory=dict)
    accuracy_over_updates: dict[ProbeKind, RunningMean] = Field(default_factory=dict)
    # As text, so that publishing it again gives the same bytes.
    manifest: str | None = None

    @property
    def release(self) -> Release | None:
        if self.manifest is None:
            return None
        return Release(Manifest.model_validate_json(self.manifest), self.manifest.encode())

    @property
    def version(self) -> int:
        return release.manifest.version if (release := self.release) else 0

    @property
    def classes_needed(self) -> int:
        """In the next batch. A new network learns nothing from one class alone."""
        return 0 if self.encoder else 2

    @property
    def total(self) -> Base:
        images = {known.name: known.images for known in self.classes}
        return Base.model_construct(learner=self.learner, images=images, probes=self.probes)

    @property
    def aliases(self) -> dict[str, str]:
        return {alias: known.name for known in self.classes for alias in known.aliases}

    def as_history(self) -> "State":
        return self.model_copy(update={"learner": None}) if self.lessons else self

    def files(self, with_lessons: bool = True) -> list[FileRef]:
        files = [variant.file for variant in self.encoder.variants] if self.encoder else []
        files += self.total.files()
        if with_lessons and self.base:
            files += [*self.base.files(), *(lesson.file for lesson in self.lessons)]
        if release := self.release:
            files += release.manifest.learned_files
        return files


class Update(Metrics):
    """One line of a home's history."""

    version: int
    created_at: datetime
    batch: str
    images: int
    eval_images: int
    # Images that it moved to another class, or took out.
    corrected: int = 0
    new_classes: int
    classes: int
    seconds: float
    step_seconds: dict[str, float] = Field(default_factory=dict)
    findings: list[Finding] = Field(default_factory=list)
    # For a rollback, the version that it brought back.
    restores: int | None = None
    # The lesson that it added, if that could be undone by itself.
    lesson: int | None = None
    comparison: Comparison | None = None

    @property
    def warnings(self) -> list[str]:
        way_back = f"lessons undo {self.lesson}" if self.lesson else "rollback"
        usual = f"If that is wrong, run 'onceseen {way_back}'"
        mending = "If any is, teach it again under its flaw's name with --correct, or unlearn it"
        return [f"{each}. {mending if each.photos else usual}." for each in self.findings]


class Candidate(Frozen):
    """An update that is not committed."""

    batch: int
    # None once the home has moved on from the state that it was learned on.
    state: State | None
    update: Update
