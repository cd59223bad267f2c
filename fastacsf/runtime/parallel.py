"""The `prange` driver that spreads any loop over threads.

A loop is a serial `work(job, thread)` that takes shares of `job` from a shared counter until
none are left, so the load balances by real cost. The driver reaches it through a pointer. Each
loop is therefore compiled once, and the same machine code also runs on plain threads wherever
Numba's pool is unsafe: OpenMP kills forked children, and the workqueue layer aborts when two
Python threads enter it.
"""

import ctypes
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits

from .internals import Context, Dispatcher, Kind, Lowering, Signature, Typing, Values, cgutils
from .jit import cached, entry, jit
from .pointers import fetch_add

Loop: TypeAlias = Callable[[tuple, int], None]
"""`loop(job, threads)`"""

_WORKER = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t, cgutils.intp_t])
_Worker = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_ssize_t, ctypes.c_ssize_t)
_JOB_BYTES = 1 << 15
_IMPORTING_PROCESS = os.getpid()


@intrinsic
def _call(_: Typing, worker: Kind, job: Kind, thread: Kind) -> Lowering:
    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.call(builder.inttoptr(values[0], _WORKER.as_pointer()), values[1:])

    return types.intp(types.intp, types.intp, types.intp), emit


@cached
@njit(parallel=True, nogil=True)
def _spread(worker: int, job: int, failed: np.ndarray) -> None:
    for thread in prange(len(failed)):
        failed[thread] = _call(worker, job, thread)


@jit
def share_of(count: int, step: int, claimed: np.ndarray) -> Iterator[int]:
    """The indices below `count` that this thread wins, `step` at a time, from a shared counter."""
    while True:
        start = fetch_add(claimed, 0, step)
        if start >= count:
            return
        for index in range(start, min(start + step, count)):  # noqa: UP028 (Numba has no `yield from`)
            yield index


def _binder(work: Dispatcher) -> Dispatcher:
    """Compile `bind(job, space)`, which copies a job there and returns both addresses."""

    @intrinsic
    def export(typing: Typing, job: Kind, space: Kind) -> Lowering:
        call = types.Dispatcher(work).get_call_type(typing, (job, types.intp), {})

        def emit(
            context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            compiled, layout = work.overloads[call.args], values[0].type
            assert context.get_abi_sizeof(layout) <= _JOB_BYTES
            context.add_linking_libs([compiled.library])
            worker = ir.Function(builder.module, _WORKER, "fastacsf_worker")
            worker.linkage = "internal"
            inner = ir.IRBuilder(worker.append_basic_block())
            arguments = [
                inner.load(inner.inttoptr(worker.args[0], layout.as_pointer())),
                worker.args[1],
            ]
            status, _ = context.call_internal_no_propagate(inner, compiled.fndesc, call, arguments)
            inner.ret(inner.zext(status.is_error, cgutils.intp_t))

            data = context.make_array(space)(context, builder, values[1]).data
            builder.store(values[0], builder.bitcast(data, layout.as_pointer()))
            addresses = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (worker, data)]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.intp, 2)(job, space), emit

    def bind(job: tuple, space: np.ndarray) -> tuple[int, int]:
        return export(job, space)

    bind.__module__, bind.__qualname__ = work.py_func.__module__, work.py_func.__qualname__
    return entry(bind)


def _may_use_pool() -> bool:
    forked = os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None
    return not forked and threading.current_thread() is threading.main_thread()


@cache
def _start_pool() -> None:
    """Numba sets OpenMP's thread count as it starts, and PyTorch reads its own from there."""
    with threadpool_limits(limits=None):
        numba.get_num_threads()


def _run_on_pool(worker: int, job: int, threads: int) -> bool:
    _start_pool()
    failed, before = np.zeros(threads, np.intp), numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    try:
        _spread(worker, job, failed)
    finally:
        numba.set_num_threads(before)
    return bool(failed.any())


def parallel(work: Callable[..., None]) -> Loop:
    """Turn `work(job, thread)` into `run(job, threads)`. A job is a tuple of arrays and numbers."""
    bind = _binder(jit(work))

    def run(job: tuple, threads: int) -> None:
        space = np.empty(_JOB_BYTES, np.uint8)
        worker, address = bind(job, space)
        if threads == 1:
            failed = _Worker(worker)(address, 0)
        elif _may_use_pool():
            failed = _run_on_pool(worker, address, threads)
        else:
            with ThreadPoolExecutor(threads) as pool:
                failed = sum(pool.map(_Worker(worker), [address] * threads, range(threads)))
        if failed:  # bad input is reported through the job; only a bounds check gets here
            raise RuntimeError(f"{work.__qualname__} raised an exception")

    return run
