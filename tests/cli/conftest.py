import csv
import io

import pytest
from click.testing import CliRunner

from fastacsf.cli import command


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In this process. It gives the table that is printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return list(csv.DictReader(io.StringIO(done.stdout), delimiter="\t"))

    return invoke
