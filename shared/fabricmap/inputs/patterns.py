"""Compiles users' regular expressions with RE2, which always matches in linear time."""

from typing import Any


def compile_pattern(pattern: str) -> Any:
    """Compile a user's RE2 pattern, or raise ValueError if it is not valid."""
    import re2  # slow to load, and few runs need it

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"not an RE2 pattern: {error.args[0].decode(errors='replace')}") from None
