"""What to load of one watched file, and the mark that then records it."""

import time
from dataclasses import dataclass, replace

from stylobate.errors import ConflictError
from stylobate.ingest.file_names import printable
from stylobate.ingest.load import LoadFile
from stylobate.ingest.reader import Position
from stylobate.ingest.watch.content import DAMAGE, Content
from stylobate.ingest.watch.marks import Mark


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """What to do about one file. With a `failure` or without a `file`, only a mark is written."""

    mark: Mark  # As it stands, but with the file's present path and stamp.
    file: LoadFile | None = None
    content: Content | None = None
    edges: tuple[bytes, bytes] | None = None
    failure: str | None = None

    def failed(self, error: object) -> "Step":
        name, message = printable(self.mark.path), printable(str(error))
        return Step(self.mark, failure=message if name in message else f"{name}: {message}")

    def outcome(self) -> Mark:
        """The mark to commit with the rows, once `file` has been read."""
        mark, file, content = replace(self.mark, seen_at=time.time()), self.file, self.content
        if self.failure is not None:
            return replace(
                mark, state="failed", error=self.failure, has_failed=True, is_finished=True
            )
        if file is None or content is None:
            return replace(mark, is_finished=True)
        end = (file.end or file.start) if file.resumes else Position(content.length())
        if not (mark.offset or file.read_rows or file.fault_count):
            end = Position()
        mark = replace(
            mark,
            is_finished=not (file.resumes and file.growing and content.read(end.offset, 1)),
            offset=end.offset,
            line=end.line,
            by_lines=file.resumes,
            read_rows=0 if file.resumes else file.read_rows,
            head=content.heads(end.offset)[0 if file.resumes else -1],
            tail=content.tail(end.offset) or "",
            row_count=mark.row_count + file.loaded_rows,
            state="loaded",
            error=None,
        )
        if self.has_changed():
            raise ConflictError(f"{content.source.name} changed while it was being loaded")
        return mark

    def has_changed(self) -> bool:
        """Whether the file was rewritten, replaced or removed since this step was made."""
        try:
            return self.content is not None and self.content.edges() != self.edges
        except DAMAGE:
            return True


def reading_step(mark: Mark, content: Content, edges: tuple[bytes, bytes], growing: bool) -> Step:
    if mark.offset and not content.read(mark.offset, 1):
        return Step(replace(mark, state="loaded", error=None))
    if not mark.by_lines:
        return Step(mark, LoadFile(content.source, skipped_rows=mark.read_rows), content, edges)
    start = Position(mark.offset, mark.line)
    if rest := content.rest_of_line(start):
        start = Position(start.offset + len(rest), start.line + rest.endswith((b"\n", b"\r")))
        if rest.strip():
            moved = replace(
                mark, offset=start.offset, line=start.line, tail=content.tail(start.offset) or ""
            )
            return Step(moved).failed(
                f"{content.source.name}, line {mark.line + 1}: it had no line end and was loaded "
                f"as it stood, but then went on with {rest[:80].decode(errors='replace')!r}; "
                "correct that row, and run `stylobate watch retry` for the rows after it"
            )
    return Step(mark, LoadFile(content.source, start, growing), content, edges)
