"""How hot loops are declared: numba functions that hold no GIL and are cached on disk.

numba's cache misses an edit to a callee in another file, so a kernel's helpers live beside it.
"""

import re
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from stylobate.runtime.baton import give_way

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_compiling = threading.Lock()
_declared: list["Kernel"] = []


class Kernel:
    """A function called from Python, compiled for fixed signatures on first use."""

    def __init__(self, function: Callable[..., Any], signatures: tuple[str, ...]) -> None:
        self._function = function
        self._signatures = signatures
        self._compiled: Callable[..., Any] | None = None

    def compiled(self) -> Callable[..., Any]:
        if self._compiled is None:
            with _compiling:
                if self._compiled is None:
                    build = numba.njit(list(self._signatures), cache=True, **_OPTIONS)
                    self._compiled = build(self._function)
        return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        outcome = (self._compiled or self.compiled())(*arguments)
        give_way()
        return outcome


def kernel(*signatures: str, eager: bool = False) -> Callable[[Function], Function]:
    """Declare a kernel. An `eager` one is compiled by `warm_up`, since most work needs it.

    Type an input as `ro(int64)`, a read-only vector, to accept Arrow's buffers as well.
    """

    def declare(function: Function) -> Function:
        declared = Kernel(function, tuple(map(_expand_read_only, signatures)))
        if eager:
            _declared.append(declared)
        return cast(Function, declared)

    return declare


def inlined(function: Function) -> Function:
    """A helper for inner loops. It counts no references to its arrays, so it cannot allocate."""
    return helper(function, _nrt=False, forceinline=True)


def reordering_helper(function: Function) -> Function:
    """A helper that may add floats in any order, as SQL's sums may, and so can be vectorised."""
    return helper(function, fastmath={"reassoc"})


def helper(function: Function, **options: Any) -> Function:
    """Declare a function that only kernels in the same file call."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def warm_up() -> None:
    """Compile, or load from the cache, every eager kernel of the modules imported so far."""
    for declared in _declared:
        declared.compiled()


def _expand_read_only(signature: str) -> str:
    return re.sub(r"\bro\((\w+)\)", r"Array(\1, 1, 'C', readonly=True)", signature)
