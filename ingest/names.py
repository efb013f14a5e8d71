"""Column names as files give them."""

from collections.abc import Iterable


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return name.strip().lower()


def distinct_names(names: Iterable[str], first_number: int = 2) -> list[str]:
    """Trim the names, name the empty ones by position and number the repeated ones.

    >>> distinct_names([" id", "", "ID", "id_2"])
    ['id', 'column2', 'ID_3', 'id_2']
    """
    trimmed = [name.replace("\0", "").strip() for name in names]
    given = set(map(name_key, trimmed))
    taken: set[str] = set()
    last_numbers: dict[str, int] = {}
    distinct = []
    for position, name in enumerate(trimmed, 1):
        stem = candidate = name or f"column{position}"
        while name_key(candidate) in taken or (candidate != name and name_key(candidate) in given):
            last_numbers[stem] = last_numbers.get(stem, first_number - 1) + 1
            candidate = f"{stem}_{last_numbers[stem]}"
        taken.add(name_key(candidate))
        distinct.append(candidate)
    return distinct
