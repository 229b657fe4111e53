"""The settings, from their fields and the docstring under each."""

import ast
import inspect
from fnmatch import fnmatch
from itertools import pairwise

from pydantic.fields import FieldInfo

from docs.generate.markdown import table
from onceseen_protocol.settings import SettingsGroup
from onceseen_trainer.pipeline.settings import TrainerSettings

# Each table's rows, in order. A word is a setting, a pattern of settings, or a class. A class
# stands for all of its own fields that no other word takes, so a new field needs no entry here.
_TABLES = {
    "learning": "task good tiles method encoder preset encoder_* adapt crop pixel_range probe_*",
    "network": "LearningSettings AfcPoSettings VaeSettings CarrySettings ExemplarSettings",
    "places": "StoreSettings TrainerSettings StreamSettings MachineSettings ServerSettings "
    "NodeSettings",
    "camera": "camera camera_* events mqtt_* region fps line votes",
    "unknowns": "reject_budget UnknownsSettings",
    "feedback": "feedback feedback_* corrections_per_minute gather_seconds",
    "access": "token tokens_file *_token allow_anonymous tls_* models_ca_file public_key_file",
    "s3": "s3_*",
    "releases": "Policy",
    "batches": "IntakeSettings max_classes max_spool_bytes max_record_bytes",
    "kafka": "kafka_*",
}


def tables() -> dict[str, str]:
    fields = TrainerSettings.model_fields
    classes = [each for each in TrainerSettings.__mro__ if issubclass(each, SettingsGroup)]
    by_class = {each.__name__: _meanings(each) for each in classes}
    meanings = {name: text for own in by_class.values() for name, text in own.items()}
    if missing := fields.keys() - meanings.keys():
        raise ValueError(f"Write a docstring under each of these settings: {sorted(missing)}.")

    words = [word for text in _TABLES.values() for word in text.split()]
    taken = {word: [name for name in meanings if fnmatch(name, word)] for word in words}
    named = {name for names in taken.values() for name in names}
    taken |= {kind: [name for name in own if name not in named] for kind, own in by_class.items()}
    if missing := fields.keys() - {name for word in words for name in taken[word]}:
        raise ValueError(f"Give these settings a table in {__file__}: {sorted(missing)}.")

    def rows(text: str) -> list[tuple[str, str, str]]:
        names = (name for word in text.split() for name in taken[word])
        return [(f"`{name}`", _default(fields[name]), meanings[name]) for name in names]

    heading = "Setting", "Default", "Meaning"
    return {name: table(heading, *rows(text)) for name, text in _TABLES.items()}


def _meanings(group: type) -> dict[str, str]:
    """Read here and not by pydantic, which would parse the source each time a command starts."""
    (definition,) = ast.parse(inspect.getsource(group)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): ast.literal_eval(below.value)
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _default(field: FieldInfo) -> str:
    # What a factory gives depends on the machine.
    if field.default_factory or field.default is None:
        return ""
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"
