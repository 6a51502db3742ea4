"""How the model gives no number."""


class DeclinedError(Exception):
    """Its text is a whole sentence that says what is needed."""
