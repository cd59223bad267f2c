"""The options that describe a kernel, and the kernel that they describe."""

from dataclasses import fields

import click

from ..errors import InputError
from ..similarity.kernels import AverageKernel, BestMatchKernel, Kernel, REMatchKernel, SumKernel
from ..similarity.metrics import METRICS
from .options import DTYPES, Given, group, take

KINDS = {
    "average": AverageKernel,
    "best-match": BestMatchKernel,
    "rematch": REMatchKernel,
    "sum": SumKernel,
}

kernel_options = group(
    click.option("--kind", type=click.Choice(list(KINDS)), default="rematch", show_default=True),
    click.option("--alpha", type=float, help="The entropy weight of rematch. By default 0.1."),
    click.option("--metric", type=click.Choice(METRICS), default="cosine", show_default=True),
    click.option(
        "--gamma", type=float, help="Of rbf, laplacian and polynomial. By default 1/features."
    ),
    click.option("--degree", type=float, help="Of polynomial. By default 3."),
    click.option("--coef0", type=float, help="Of polynomial. By default 1."),
    click.option("--normalize/--no-normalize", default=None, help="On by default, except for sum."),
    click.option("--match-species", is_flag=True, help="Give unlike elements zero similarity."),
    click.option("--dtype", type=DTYPES, help="By default float64."),
)


def take_kernel(options: Given) -> Kernel:
    names = "kind", "alpha", *(field.name for field in fields(Kernel))
    given = {name: value for name, value in take(options, *names).items() if value is not None}
    kind, metric = given.pop("kind"), given["metric"]
    unused = ["alpha"] * (kind != "rematch") + ["gamma"] * (metric in ("cosine", "linear"))
    for name in unused + ["degree", "coef0"] * (metric != "polynomial"):
        if name in given:
            raise InputError(f"--{name} has no meaning for --kind {kind} with --metric {metric}")
    return KINDS[kind](**given)
