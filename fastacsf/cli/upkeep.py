"""`fastacsf verify` and `fastacsf merge`."""

import click

from ..store import upkeep
from .options import overwrite, threads


@click.command()
@click.argument("output", metavar="OUT")
@click.option(
    "--shards", type=click.IntRange(1), metavar="N", help="Name the shards of N to rerun."
)
def verify(output: str, shards: int | None) -> None:
    """Check that a file or folder is complete and matches its checksums."""
    upkeep.verify(output, shards)
    click.echo(f"{output} is complete, and all checksums match")


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="OUT...")
@click.option("-o", "--output", required=True, metavar="FILE")
@click.option("--compress", is_flag=True, help="Write Blosc chunks.")
@threads
@overwrite
def merge(
    inputs: tuple[str, ...], output: str, compress: bool, threads: int | None, overwrite: bool
) -> None:
    """Join a folder of parts, or several feature files and folders, into one file."""
    upkeep.merge(inputs, output, compress=compress, overwrite=overwrite, threads=threads)
    click.echo(f"fastacsf: wrote {output}", err=True)
