"""Mistakes that a user can mend. The command line prints their message and no traceback."""


class FlowminerError(Exception):
    """The request cannot be met; the message says why and what would help."""

    exit_code = 1


class InputError(FlowminerError):
    """One input cannot be read at all. The message starts with its name."""


class UsageError(FlowminerError, ValueError):
    """A flag or keyword has a bad value."""

    exit_code = 2


class ConfigError(FlowminerError):
    """The config file is missing, malformed or has bad settings."""

    exit_code = 78
