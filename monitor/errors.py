"""The two ways in which a command fails. The message is for the user: it names the cause and the place."""


class InputError(Exception):
    """Bad usage, config or file. Exit status 2."""


class RunError(Exception):
    """A failure while running. Exit status 1."""
