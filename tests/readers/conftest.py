import pytest

import fastacsf as fa


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="a.xyz", **keywords):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fa.read(tmp_path / name, **keywords)

    return write_and_read
