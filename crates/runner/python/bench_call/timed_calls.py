"""Warms a function up and times it, with new arguments for every call."""

from __future__ import annotations

import inspect
import itertools
import os
import random
import sys
from functools import partial
from time import perf_counter
from typing import Any, Callable

from . import Refusal, arrays, clocks, containers
from .arrays import HostArray
from .late_threads import LateThreads
from .unpacking import Unpacking, as_text

WARMUP_SECONDS, MEASURING_SECONDS = 0.03, 0.15
MIN_CALLS, MAX_CALLS = 3, 1000
# A launch saves up to `MIN_CALLS` calls within the first size. Beyond the second, few launches save.
SAMPLES_BYTES, LARGE_SAMPLE_BYTES = 16 << 20, 64 << 20


def seed_generators(seed: int) -> None:
    """Seeds the generators that a case is likely to use without thinking of it."""
    random.seed(seed)
    for module in ("numpy", "cupy"):
        if module in sys.modules:
            sys.modules[module].random.seed(seed)
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)


def mean_of_middle_half(values: list[float]) -> float:
    quarter = (len(values) + 1) // 4
    middle = sorted(values)[quarter : len(values) - quarter]
    return sum(middle) / len(middle)


def unpack_arguments(arguments: object) -> Unpacking:
    return Unpacking(arguments, "arguments", is_result=False)


def has_a_gradient(array: Any) -> bool:
    return arrays.framework_of(array) == "torch" and array.is_leaf and array.grad is not None


def tensors_behind(function: Any) -> dict[str, Any]:
    """Returns the parameters of a model that the function is, belongs to or, in the case's file, names."""
    owners = {"function": getattr(function, "__self__", function)}
    if inspect.isfunction(function) and function.__code__.co_filename == os.path.abspath(
        sys.argv[0]
    ):
        named = inspect.getclosurevars(function)
        owners = {**named.globals, **named.nonlocals}
    tensors = {}
    for name, owner in owners.items():
        if containers.is_a(owner, "torch.nn", "Module") or arrays.framework_of(owner) == "torch":
            tensors.update(Unpacking(owner, name, is_result=False).arrays)
    return tensors


class TimedCalls:
    """One launch's calls. The first `MIN_CALLS` inputs are kept for the calls that are sampled."""

    def __init__(self, case: Callable[[int], Any], seed: int, keeps_cache: bool) -> None:
        self.case, self.seed, self.keeps_cache = case, seed, keeps_cache
        self.unused_inputs = itertools.count(MIN_CALLS)
        self.late_threads = LateThreads()
        # Whether results have work left in them, which must then be done inside the timing.
        self.has_lazy_results = False
        # Only the first function is used, since a new one might compile itself again.
        self.function, first = self.make_input(next(self.unused_inputs))
        # The gradients of these tensors outlive a call, since the same ones serve every call.
        self.lasting_tensors = tensors_behind(self.function)
        self.devices = self.check_input_varies(unpack_arguments(first))
        self.driver = clocks.CudaDriver()
        self.clock = clocks.choose(self.driver, self.devices, keeps_cache)

    def make_input(self, number: int) -> tuple[Callable[..., Any], Any]:
        seed = (self.seed * 1_000_003 + number) % (1 << 31)
        seed_generators(seed)
        made = self.case(seed)
        is_a_pair = isinstance(made, tuple) and len(made) == 2 and callable(made[0])
        if not is_a_pair or not isinstance(made[1], (tuple, list, dict)):
            raise Refusal("the case must return a function and its arguments, as in `f, (x,)`")
        return made[0], made[1]

    def check_input_varies(self, first: Unpacking) -> set[str]:
        """Returns the devices that the arguments are on."""
        for _ in range(MIN_CALLS):
            other = unpack_arguments(self.make_input(next(self.unused_inputs))[1]).arrays
            if first.has_unknown_parts or changed(first.arrays, other):
                shared = (name for name, it in other.items() if it is first.arrays.get(name))
                self.lasting_tensors.update({name: other[name] for name in shared})
                return {arrays.device_of(it) for it in first.arrays.values()}
        raise Refusal(
            "the case's arguments are the same for every seed, so a result could be remembered; make "
            "random inputs from the seed, and return them as arguments"
        )

    def time_call(self, number: int, is_sampled: bool) -> tuple[float | None, dict[str, Any]]:
        """Returns the time unless it cannot be trusted, and for a sampled call all its effects."""
        arguments = self.make_input(number)[1]
        before = unpack_arguments(arguments).arrays if is_sampled or "jax" in sys.modules else {}
        before = {name: arrays.copy(it) for name, it in before.items() if is_sampled}
        for tensor in self.lasting_tensors.values() if is_sampled else ():
            if has_a_gradient(tensor):
                tensor.grad = None
        positional, named = ((), arguments) if isinstance(arguments, dict) else (arguments, {})
        function, is_lazy = self.function, self.has_lazy_results

        def call_and_finish() -> Unpacking:
            return Unpacking(function(*positional, **named), "result", is_result=True)

        call = call_and_finish if is_lazy else partial(function, *positional, **named)
        seconds, result = self.clock.time(call)
        self.late_threads.note_return()
        unpacked = result if is_lazy else Unpacking(result, "result", is_result=True)
        self.has_lazy_results |= unpacked.was_lazy
        effects = self.effects(unpacked, before, arguments) if is_sampled else {}
        self.late_threads.look(seconds)
        return seconds if is_lazy == self.has_lazy_results else None, effects

    def effects(self, result: Unpacking, before: dict[str, Any], arguments: Any) -> dict[str, Any]:
        """Copies the result at once, then the arguments that have changed and their gradients."""
        effects = {name: arrays.copy(it) for name, it in result.arrays.items()}
        after = unpack_arguments(arguments).arrays
        effects.update({f"{it}, changed in place": after[it] for it in changed(before, after)})
        tensors = {**self.lasting_tensors, **after}.items()
        effects.update({f"{name}.grad": it.grad for name, it in tensors if has_a_gradient(it)})
        if list(effects) == ["result"] and arrays.are_equal(effects["result"], as_text(None)):
            raise Refusal("the function returns nothing and changes no argument; return its result")
        return effects

    def warm_up(self) -> tuple[int, int]:
        """Returns the number of calls to time, and the bytes of one call's effects."""
        _, effects = self.time_call(next(self.unused_inputs), True)
        size = sum(arrays.size_in_bytes(effects.pop(it)) for it in list(effects))
        # The first call may have started a GPU.
        self.driver.find_contexts()
        self.clock = clocks.choose(self.driver, self.devices, self.keeps_cache)
        start, quickest = perf_counter(), float("inf")
        while quickest == float("inf") or perf_counter() - start < WARMUP_SECONDS:
            began = perf_counter()
            self.time_call(next(self.unused_inputs), False)
            quickest = min(quickest, perf_counter() - began)
        return max(MIN_CALLS, min(MAX_CALLS, int(MEASURING_SECONDS / quickest))), size

    def measure(self, saving: str) -> tuple[float, dict[str, HostArray]]:
        """Returns the typical time of a call, and the effects of the sampled ones."""
        count, size = self.warm_up()
        chance = random.Random(self.seed)
        is_worth_it = chance.random() * size < LARGE_SAMPLE_BYTES
        saves = saving == "always" or (saving == "if-small" and is_worth_it)
        sample_count = max(1, min(MIN_CALLS, SAMPLES_BYTES // max(size, 1))) if saves else 0
        # The sides make different numbers of calls, but give the sampled ones the same inputs.
        positions = sorted(chance.sample(range(count), sample_count))
        times: list[float] = []
        samples = {}
        while len(times) < count:
            is_sampled = len(times) in positions
            number = positions.index(len(times)) if is_sampled else next(self.unused_inputs)
            seconds, effects = self.time_call(number, is_sampled)
            for name in list(effects):
                samples[f"{name} (call {number + 1})"] = arrays.to_host(effects.pop(name))
            times = [] if seconds is None else [*times, seconds]
        self.late_threads.check()
        return mean_of_middle_half(times), samples


def changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [it for it in after if it not in before or not arrays.are_equal(before[it], after[it])]
