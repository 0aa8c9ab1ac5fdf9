"""Clocks, memory, the machine's limits and the lines of the report."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Name = TypeVar("Name")


def medians(
    contestants: Mapping[Name, Callable[[], Any]],
    rounds: int = 5,
    seconds: float = 20,
    warm: Collection[Name] = (),
) -> dict[Name, float]:
    """Seconds for each, in turns, after a warm-up of those not `warm`. No round begins after `seconds`."""
    for name in contestants.keys() - set(warm):
        contestants[name]()
    times, started = {name: list[float]() for name in contestants}, time.perf_counter()
    for _ in range(rounds):
        for name, run in contestants.items():
            before = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - before)
        if time.perf_counter() - started > seconds:
            break
    return {name: statistics.median(each) for name, each in times.items()}


def alone(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """The result, and the peak memory in GB, from a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    result, on_device = function(*arguments), 0
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        on_device = torch.cuda.max_memory_allocated()
    elif jax := sys.modules.get("jax"):
        on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)
    return result, (on_device or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1e9


class Limits(NamedTuple):
    device: str
    bytes_per_second: float
    flops: dict[str, float]  # by dtype


def measure_limits() -> Limits:
    """A matrix-vector product far larger than any cache, and a square matrix product."""
    import jax
    import jax.numpy as jnp

    device = jax.local_devices()[0]
    side = 3072 if device.platform == "cpu" else 16384
    product = jax.jit(lambda a, b: jnp.dot(a, b, precision="highest", preferred_element_type=jnp.float32))

    def seconds(a: jax.Array, b: jax.Array) -> float:
        return medians({0: lambda: product(a, b).block_until_ready()}, rounds=9, seconds=3)[0]

    tall = jnp.ones((2**18, side // 3))
    squares = {dtype: jnp.ones((side, side), dtype) for dtype in ("float32", "bfloat16")}
    flops = {dtype: 2 * side**3 / seconds(square, square) for dtype, square in squares.items()}
    return Limits(device.device_kind, tall.nbytes / seconds(tall, tall[0]), flops)


def report(work: str, who: str, figure: str, *notes: str) -> None:
    print(f"| {work} | {who} | {figure} | {', '.join(filter(None, notes))} |", flush=True)
