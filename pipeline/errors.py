"""The error that a user can cure."""


class UserError(Exception):
    """A mistake in a file, an option or the set-up. Its one line names the place and the cure."""


def listing(names: list[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
