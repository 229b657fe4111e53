"""Errors that a user can act on."""

from pydantic import ValidationError


class OnceseenError(Exception):
    """A problem that the user can fix. The message is one line that says how."""


class BadImageError(OnceseenError):
    """Bytes that cannot be read as an image."""


class BadRecordError(OnceseenError):
    """A record that breaks the record format."""


class DamagedFileError(OnceseenError):
    """A file that is missing, or is not what was written."""


class StreamUnavailableError(OnceseenError):
    """A stream that does not answer now and may answer later."""


class StoreUnavailableError(OnceseenError):
    """The same, of a model store."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {message}" if field else message
