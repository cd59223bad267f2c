"""The options that describe a kernel, and the kernel that they describe."""

from dataclasses import fields

import click

from ..errors import InputError
from ..similarity.kernels import AverageKernel, BestMatchKernel, Kernel, REMatchKernel, SumKernel
from ..similarity.metrics import METRICS, parameters_of
from .options import DTYPES, Given, group, refuse, take

KINDS = {
    "average": AverageKernel,
    "best-match": BestMatchKernel,
    "rematch": REMatchKernel,
    "sum": SumKernel,
}

kernel_options = group(
    click.option(
        "--kind", type=click.Choice(list(KINDS)), help="By default rematch; for unique, best-match."
    ),
    click.option("--alpha", type=float, help="The entropy weight of rematch. By default 0.1."),
    click.option("--metric", type=click.Choice(METRICS), default="cosine", show_default=True),
    click.option(
        "--gamma", type=float, help="Of rbf, laplacian and polynomial. By default 1/features."
    ),
    click.option("--degree", type=float, help="Of polynomial. By default 3."),
    click.option("--coef0", type=float, help="Of polynomial. By default 1."),
    click.option("--normalize/--no-normalize", default=None, help="On by default, except for sum."),
    click.option("--match-species", is_flag=True, help="Give unlike elements zero similarity."),
    click.option(
        "--species-similarity",
        metavar="O-S=0.8,N-P=0.5",
        help="Like --match-species, but these pairs of elements are partly alike.",
    ),
    click.option("--dtype", type=DTYPES, help="By default float64."),
)


def _species_table(text: str) -> dict[tuple[str, str], float]:
    table = {}
    for entry in text.replace(",", " ").split():
        try:
            pair, value = entry.split("=")
            one, other = pair.split("-")
            table[one, other] = float(value)
        except ValueError:
            wanted = "entries such as O-S=0.8"
            raise InputError(f"--species-similarity takes {wanted}, not {entry!r}") from None
    return table


def take_kernel(options: Given, default: str = "rematch") -> Kernel:
    names = "kind", "alpha", "species_similarity", *(field.name for field in fields(Kernel))
    given = {name: value for name, value in take(options, *names).items() if value is not None}
    kind, metric = given.pop("kind", default), given["metric"]
    if KINDS[kind] is not REMatchKernel:
        refuse(["alpha"], f"for --kind {kind}")
    unused = [name for name in ("gamma", "degree", "coef0") if name not in parameters_of(metric)]
    refuse(unused, f"for --metric {metric}")
    if "species_similarity" in given:
        given["match_species"] = _species_table(given.pop("species_similarity"))
    return KINDS[kind](**given)
