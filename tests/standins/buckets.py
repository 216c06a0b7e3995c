"""What the stand-ins for object storage share."""


def rolled_up(names, prefix):
    """As a listing with the delimiter `/` shows them: each folder once, with its slash."""
    return sorted(
        {prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names}
    )
