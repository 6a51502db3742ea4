"""How the model gives no number."""

# Counters can be wrong in any way, and no verdict may be lost to the arithmetic on them.
BROKEN_FIGURES = (ArithmeticError, LookupError, ValueError)
CANNOT_BE_FITTED = "The engine's figures do not fit a scheduler that works in steps."


class DeclinedError(Exception):
    """Its text is a whole sentence that says what is needed."""
