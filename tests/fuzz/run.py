"""Fuzzes one target with atheris: `python -m tests.fuzz.run TARGET [libFuzzer options]`.

The targets are `json_shredder` and `container_reader`. The corpus and any failing input are kept
in build/fuzz/TARGET.
"""

import importlib
import inspect
import os
import sys
from pathlib import Path


def main():
    name, *options = sys.argv[1:]
    home = Path("build/fuzz").resolve()
    # Before numba is imported. Its cache does not tell checked kernels from unchecked ones.
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(home / "kernels")}
    import atheris

    target = importlib.import_module(f"tests.fuzz.{name}")
    corpus = home / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.prepare()):
        target.check(seed)  # Compiles the kernels before the clock starts.
        (corpus / f"seed{number}").write_bytes(seed)
    for function in python_functions():
        atheris.instrument_func(function)
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={corpus.parent}/", *options]
    atheris.Setup(arguments, atheris.instrument_func(target.check))
    atheris.Fuzz()


def python_functions():
    """The product's functions and methods, kernels aside, whose coverage guides the fuzzer."""
    modules = [module for name, module in sys.modules.items() if name.startswith("stylobate.")]
    values = [value for module in modules for value in vars(module).values()]
    values += [part for value in values if inspect.isclass(value) for part in vars(value).values()]
    functions = filter(inspect.isfunction, values)
    return {each for each in functions if "/stylobate/" in each.__code__.co_filename}


if __name__ == "__main__":
    main()
