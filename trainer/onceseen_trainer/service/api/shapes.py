"""What the API takes and gives, as far as its client needs to know too."""

from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from onceseen_protocol.boxes import Task
from onceseen_protocol.settings import MAX_COUNT, Count, ModelName
from onceseen_protocol.tokens import Grant
from onceseen_trainer.service.status import Status

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Give this as `after` for the next page.")


class Body(BaseModel):
    """A misspelt field must not make a command mean something else."""

    model_config = ConfigDict(extra="forbid")


class NewModel(Body):
    name: ModelName
    task: Task | None = None
    good: str | None = None
    tiles: int | None = None
    preset: str | None = None


class ModelStatus(Status):
    name: str
    captures: bool = Field(description="Whether it reads the nodes' unknowns.")
    why_held: dict[int, list[str]]
    doubts: list[str] = Field(description="What the release gate noticed in the newest version.")
    subtracts: bool = Field(description="Whether its method can undo a lesson.")
    undo_days: float


class Said(BaseModel):
    message: str
    version: int | None = None


class Secret(Grant):
    token: str = Field(description="It is shown only this once.")


# These bodies' fields have the names of a command's, and the aliases that callers see.


class _Seen(Body):
    seen: int | None = Field(
        default=None, ge=0, le=MAX_COUNT, description="The version that you were looking at."
    )


class _AnyLesson(Body):
    number: Count | None = Field(default=None, alias="id", description="If more than one waits.")


class _Retry(Body):
    number: Count | None = Field(default=None, alias="id", description="Without it, all of them.")


class _Undo(Body):
    number: Count | None = Field(default=None, alias="id")
    name: str = Field(default="", alias="class", description="Only its photos of this class.")
    source: str = Field(default="", description="In place of `id`, all that came from there.")


class _Relabel(_Seen):
    number: Count = Field(alias="id")
    pairs: dict[str, str] = Field(alias="labels", description="Old to new, all at once.")


class _Class(Body):
    name: str = Field(alias="class")


class _Into(_Class):
    into: str = Field(alias="to")


class _Alias(_Class):
    into: str = Field(alias="alias")


class _Forget(_Class):
    purge: bool = Field(default=False, description="Delete the versions that hold it.")


class _Metadata(_Class):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    pairs: dict[str, str] = Field(alias="metadata", description="An empty value removes its key.")


class _Version(Body):
    number: Count = Field(alias="version")


class _AnyVersion(_Seen):
    number: Count | None = Field(default=None, alias="version")


class Action(NamedTuple):
    collection: Literal["lessons", "classes", "versions"]
    body: type[Body]
    summary: str


ACTIONS = {
    "undo": Action("lessons", _Undo, "Take out one lesson, or all from one source"),
    "relabel": Action("lessons", _Relabel, "Move one lesson's photos to other classes"),
    "accept": Action("lessons", _AnyLesson, "Publish a lesson that is held back"),
    "discard": Action("lessons", _AnyLesson, "Drop a lesson that is held back, or that failed"),
    "retry": Action("lessons", _Retry, "Try a lesson that failed again, or all of them"),
    "rename": Action("classes", _Into, "Give a class another name"),
    "merge": Action("classes", _Into, "Make two classes one"),
    "forget": Action("classes", _Forget, "Take a class out of the model"),
    "set": Action("classes", _Metadata, "Give a class metadata"),
    "alias": Action("classes", _Alias, "Learn photos with another label as this class"),
    "unalias": Action("classes", _Alias, "Let an alias start a class again"),
    "pause": Action("classes", _Class, "Stop answering with a class"),
    "resume": Action("classes", _Class, "Answer with a paused class again"),
    "rollback": Action("versions", _AnyVersion, "Go back, by default to before the last lesson"),
    "keep": Action("versions", _Version, "Never prune a version"),
    "unkeep": Action("versions", _Version, "Let a version be pruned again"),
    "promote": Action("versions", _AnyVersion, "Make a version stable, by default the newest"),
}
