import importlib
import pkgutil

import benchmarks

NEEDS_RESEMBLYZER = "benchmarks.voice_match"


def test_every_benchmark_finds_what_it_imports():
    names = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    imported = {importlib.import_module(name).__name__ for name in names if name != NEEDS_RESEMBLYZER}
    assert {"benchmarks.cascade", "benchmarks.peers.mimi"} <= imported
