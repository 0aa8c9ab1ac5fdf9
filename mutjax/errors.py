"""The error that users can fix."""


class MutjaxError(ValueError):
    """A mistake in the user's input. The message is one line that names the cause and the remedy."""
