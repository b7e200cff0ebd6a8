"""The errors that edgemark raises."""


class EdgemarkError(Exception):
    """An input, argument, model or data set cannot be used. The message names it and the cause."""


class UnknownImageFormatError(EdgemarkError):
    """The content is in no supported image format. A damaged image raises a plain EdgemarkError."""


def describe_cause(error: Exception) -> str:
    """Returns the message of `error`, without an OSError's errno and file name."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
