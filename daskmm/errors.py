"""The errors that daskmm raises on purpose."""


class InputError(ValueError):
    """A mistake in the data or the call. The command line exits with status 2."""
