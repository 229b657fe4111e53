"""The settings that a home remembers as last given, so that a command that is run without the
trainer's settings does not prune or judge by the defaults, or leave a rollback unpublished."""

from pydantic import JsonValue

from onceseen_protocol.settings import Settings
from onceseen_trainer.home.mirror import destination_of
from onceseen_trainer.home.state import State

_POLICY = {"release_gate", "harm_budget", "keep_versions", "keep_seconds"}
_POLICY |= {"max_classes", "max_spool_bytes", "forgetting_budget"}


def policy_in(settings: Settings) -> dict[str, JsonValue]:
    given = settings.model_dump(include=_POLICY & settings.model_fields_set)
    if settings.publish_to:
        target = destination_of(settings)
        given |= settings.model_dump(include={"s3_endpoint", "s3_region"} if target else set())
        given["publish_to"] = target.location if target else None
    return given


def with_policy(settings: Settings, state: State | None) -> Settings:
    policy = state.policy if state else {}
    remembered = {name: policy[name] for name in policy.keys() - settings.model_fields_set}
    return settings.model_copy(update=remembered | policy_in(settings))
