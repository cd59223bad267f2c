"""Each operator's derivatives in terms of the others, and its rule for `torch.vmap`.

The formulas live in `autograd.Function`s, because `torch.func` and forward mode do not accept those
that `torch.library.register_autograd` makes. The bare operators are given the same ones.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.autograd.graph import Node

from .operators import Argument, Call, call_of

Gradients = tuple[Tensor | None, ...]
Pair = tuple[Tensor, Tensor]

_CONSTANTS = (None,) * (len(Call._fields) - 2)  # the gradients of all but positions and cells


class Context(Protocol):
    """What is used here of autograd's record of one call."""

    needs_input_grad: tuple[bool, ...]
    next_functions: tuple[tuple[Node | None, int], ...]
    saved_tensors: tuple[Tensor, ...]
    settings: tuple[str, int | None]
    by_cells: bool

    def save_for_backward(self, *tensors: Argument) -> None: ...
    def save_for_forward(self, *tensors: Argument) -> None: ...


class VmapInfo(Protocol):
    batch_size: int


def _saved(context: Context) -> tuple[tuple[Tensor, ...], Call]:
    """The operator's own tensors, and the arguments that all operators share."""
    tensors = context.saved_tensors  # a checkpoint lets them be read only once
    arguments = (*tensors, *context.settings)
    return tensors[: len(arguments) - len(Call._fields)], call_of(arguments)


def _leads_to_an_input(node: Node | None) -> bool:
    if node is None:
        return False
    try:
        return torch._C._will_engine_execute_node(node)  # type: ignore[attr-defined]
    except RuntimeError:  # its answer for a leaf that `autograd.grad` was asked for
        return True


def _wanted(context: Context, count: int) -> list[bool]:
    """Whether this backward pass uses the gradient of each of the first `count` tensors.

    `needs_input_grad` cannot tell, since it takes no notice of `backward(inputs=...)`.
    """
    return [_leads_to_an_input(node) for node, _ in context.next_functions[:count]]


def _too_high() -> NotImplementedError:
    return NotImplementedError(
        "symmetry functions have first derivatives and Hessian-vector products, but no derivative "
        "of a Hessian, and no forward mode over forward mode"
    )


def _forward(operator: Callable[..., Tensor | Pair]) -> Callable[..., Tensor | Pair]:
    """A Function's forward pass, less two costs that each equal a small molecule's rows."""

    def forward(*arguments: Argument) -> Tensor | Pair:
        with torch._C._AutoDispatchBelowAutograd():  # the Function has seen to autograd
            return operator(*arguments)

    vars(forward)["__signature__"] = inspect.signature(forward)  # `apply` asks on every call
    return forward


class _Operator(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Context, inputs: tuple[Argument, ...], output: object) -> None:
        call = call_of(inputs)
        tensors = [each for each in inputs[:-2] if not isinstance(each, bool)]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.settings = call.descriptor, call.threads
        ctx.by_cells = any(each is True for each in inputs[:-2])

    @staticmethod
    def jvp(ctx: Context, *tangents: Tensor) -> Tensor | Pair:
        raise _too_high()

    @classmethod
    def vmap(  # type: ignore[override]
        cls, info: VmapInfo, in_dims: Sequence[int | None], *arguments: Argument
    ) -> tuple[Tensor | tuple[Tensor, ...], int]:
        """The mapped copies are more structures of one batch."""
        count = info.batch_size

        def stacked(argument: Argument, axis: int | None) -> Argument:
            if not isinstance(argument, Tensor):
                return argument
            if axis is None:
                return argument.expand(count, *argument.shape)
            return argument.movedim(axis, 0)

        copies = tuple(map(stacked, arguments, in_dims))
        call = call_of(copies)
        starts = torch.arange(count, device=call.offsets.device)[:, None] * call.positions.shape[1]
        joined = tuple(each.flatten(0, 1) if isinstance(each, Tensor) else each for each in copies)
        whole = call_of(joined)._replace(
            offsets=torch.cat([call.offsets[0, :1], (call.offsets[:, 1:] + starts).flatten()]),
            centers=None if call.centers is None else (call.centers + starts).flatten(),
        )
        result = cls.apply(*joined[: -len(whole)], *whole)
        if isinstance(result, Tensor):
            return result.unflatten(0, (count, -1)), 0
        return tuple(half.unflatten(0, (count, -1)) for half in result), 0


class _Rows(_Operator):
    forward = staticmethod(_forward(torch.ops.fastacsf.rows.default))

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        _, call = _saved(ctx)
        return *_Vjp.apply(cotangent, ctx.needs_input_grad[1], *call), *_CONSTANTS

    @staticmethod
    def jvp(ctx: Context, *tangents: Tensor) -> Tensor:
        _, call = _saved(ctx)
        return _Jvp.apply(*tangents[:2], *call)


class _Jvp(_Operator):
    forward = staticmethod(_forward(torch.ops.fastacsf.jvp.default))

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        motion, call = _saved(ctx)
        moves, cell_moves, positions, cells = _wanted(ctx, 4)
        by_motion = by_geometry = None, None
        if moves or cell_moves:
            by_motion = _Vjp.apply(cotangent, cell_moves, *call)
        if positions or cells:
            by_geometry = _Hvp.apply(*motion, cotangent, cells, *call)
        return *by_motion, *by_geometry, *_CONSTANTS


class _Vjp(_Operator):
    forward = staticmethod(_forward(torch.ops.fastacsf.vjp.default))

    @staticmethod
    def backward(ctx: Context, *motion: Tensor) -> Gradients:
        (cotangent,), call = _saved(ctx)
        weights, positions, cells = _wanted(ctx, 3)
        by_cotangent, by_geometry = None, (None, None)
        if weights:
            by_cotangent = _Jvp.apply(*motion, *call)
        if positions or cells:
            by_geometry = _Hvp.apply(*motion, cotangent, cells, *call)
        return by_cotangent, None, *by_geometry, *_CONSTANTS

    @staticmethod
    def jvp(ctx: Context, *tangents: Tensor) -> Pair:
        (cotangent,), call = _saved(ctx)
        change, _, *motion = tangents[:4]
        linear = _Vjp.apply(change, ctx.by_cells, *call)
        curved = _Hvp.apply(*motion, cotangent, ctx.by_cells, *call)
        return linear[0] + curved[0], linear[1] + curved[1]


class _Hvp(_Operator):
    forward = staticmethod(_forward(torch.ops.fastacsf.hvp.default))

    @staticmethod
    def backward(ctx: Context, *motion: Tensor) -> Gradients:
        (_, _, cotangent), call = _saved(ctx)
        _, cell_moves, *others = _wanted(ctx, 5)
        if any(others):
            raise _too_high()
        # A Hessian is its own transpose.
        by_motion = _Hvp.apply(*motion, cotangent, cell_moves, *call)
        return *by_motion, None, None, None, None, *_CONSTANTS


for _name, _function in {"rows": _Rows, "jvp": _Jvp, "vjp": _Vjp, "hvp": _Hvp}.items():
    torch.library.register_autograd(
        f"fastacsf::{_name}", _function.backward, setup_context=_function.setup_context
    )


# Dynamo cannot trace a Function that has a `jvp`, but the compiler's next stage can.
@torch.compiler.allow_in_graph
def differentiable_rows(*call: Argument) -> Tensor:
    """The rows for the fields of a `Call`."""
    return _Rows.apply(*call)
