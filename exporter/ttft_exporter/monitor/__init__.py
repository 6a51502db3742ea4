"""The one pipeline that every poll goes through, live or recorded."""
