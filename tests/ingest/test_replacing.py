import io

import pytest

from stylobate.ingest.replacing import replacing, write_behind

CHUNKS = [bytes([number]) * (1 << 20) for number in range(22)]


def test_chunks_written_behind_keep_their_order(tmp_path):
    with replacing(str(tmp_path / "out")) as file:
        write_behind(file, CHUNKS)
    assert (tmp_path / "out").read_bytes() == b"".join(CHUNKS)


@pytest.mark.parametrize("room_bytes", [0, 17 << 20])
def test_a_write_that_fails_behind_fails_the_export(room_bytes):
    class Small(io.BytesIO):
        def writelines(self, chunks):
            if len(chunks) == 4 and self.tell() + (4 << 20) > room_bytes:
                raise OSError("No space left")
            super().writelines(chunks)

    with pytest.raises(OSError, match="No space left"):
        write_behind(Small(), CHUNKS)
