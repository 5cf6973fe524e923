"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad data, ansatz or model file. The message names the cause and says what to do."""
