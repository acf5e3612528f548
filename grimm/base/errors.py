"""The two failures that users see as one message instead of a traceback."""


class GrimmError(Exception):
    """Bad input or usage. The message names the file, the place and the cause."""

    exit_code = 2


class CheckFailed(GrimmError):
    """A rule, checksum or bound does not hold."""

    exit_code = 1
