"""Errors that point at a place in a statement."""

from stylobate.errors import InputError


class SqlError(InputError):
    """`position` counts characters from 0 in `sql`, which may be text that we generated."""

    sqlstate = "42601"

    def __init__(
        self, message: str, sqlstate: str | None = None, sql: str = "", position: int | None = None
    ) -> None:
        super().__init__(message, sqlstate)
        self.sql = sql
        self.position = position

    def position_in(self, text: str) -> int | None:
        """The same place in the text that the user sent, if it can be told.

        >>> SqlError("", sql="SELECT 1 FROM t WHERE oops", position=22).position_in(
        ...     "DELETE FROM t WHERE oops")
        20
        """
        if self.position is None:
            return None
        if (start := text.find(self.sql)) >= 0:
            return start + self.position
        for length in (64, 16, 8, 4):
            snippet = self.sql[self.position : self.position + length]
            if text.count(snippet) == 1:
                return text.find(snippet)
        return None
