"""Things that a kernel cannot say in plain Python: C calls, atomics and raw memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import inline_kernel, kernel

SLACK = 128
"""Bytes that a buffer must have past its data, since vector code reads and writes whole vectors."""
CACHE_LINE = 64


@intrinsic
def call(_: Any, address: Any, result: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of integers.

    The address is an argument because Numba cannot cache a kernel that holds a ctypes function.
    """

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[2])
        returned = context.get_value_type(result.instance_type)
        function_type = ir.FunctionType(returned, [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], function_type.as_pointer()), values)

    return result.instance_type(types.int64, result, arguments), build


@intrinsic
def _increment(_: Any, counter: Any) -> Any:
    """Add one to `counter[0]`, an int64 that threads share, and return what it was."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), build


@intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` items from `source[start:]` to `target[to:]`, of one type.

    This is memmove, whereas Numba's slice assignment copies byte by byte.
    """

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        target_data = context.make_array(target)(context, builder, args[0]).data
        source_data = context.make_array(source)(context, builder, args[2]).data
        target_pointer = builder.gep(target_data, [args[1]])
        source_pointer = builder.gep(source_data, [args[3]])
        cgutils.raw_memmove(
            builder, target_pointer, source_pointer, args[4], target.dtype.bitwidth // 8
        )

    return types.void(target, types.int64, source, types.int64, types.int64), build


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return types.CPointer(types.uint8)(types.int64), build


@inline_kernel
def bytes_at(address: int, size: int) -> np.ndarray:
    """Return the `size` bytes at an address in memory as an array, which does not own them."""
    return carray(_as_pointer(address), size)


@intrinsic
def load_big_endian(_: Any, data: Any, offset: Any) -> Any:
    """Return eight bytes as a uint64, the first one highest."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        where = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        word = builder.load(builder.bitcast(where, ir.IntType(64).as_pointer()), align=1)
        return builder.bswap(word)

    return types.uint64(data, types.int64), build


@intrinsic
def store_big_endian(_: Any, data: Any, offset: Any, word: Any) -> Any:
    """Write an int64 as eight bytes, the highest one first."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        where = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        pointer = builder.bitcast(where, ir.IntType(64).as_pointer())
        builder.store(builder.bswap(args[2]), pointer, align=1)

    return types.void(data, types.int64, types.int64), build


@intrinsic
def bit_length(_: Any, number: Any) -> Any:
    """Return `number.bit_length()` for an int64 that is not negative."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), build


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """Return a condition, and have the compiler keep the code for it out of the usual path."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bit = cgutils.bool_t
        function_type = ir.FunctionType(bit, [bit, bit])
        expect = cgutils.get_or_insert_function(builder.module, function_type, "llvm.expect.i1")
        return builder.call(expect, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), build


@kernel
def take_slot(counter: np.ndarray) -> int:
    """Return the next number from a counter that threads share. No two get the same one."""
    return _increment(counter)


@kernel
def allocate(size: int) -> np.ndarray:
    """Return `size` + SLACK uninitialised bytes that start on a cache line."""
    memory = np.empty(size + SLACK + CACHE_LINE, np.uint8)
    start = -np.int64(memory.ctypes.data) % CACHE_LINE
    return memory[start : start + size + SLACK]
