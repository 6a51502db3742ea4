"""A rough model from slices of time alone, which is enough to tell which limit made a queue."""
