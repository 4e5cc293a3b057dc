"""A child process for work on untrusted input, which could otherwise hang or kill every job in a worker."""

import os
import runpy
import subprocess
import sys
import threading

# A worker has a fraction of one core and little memory to spare. Each kind of work has its own turn, so that a paid
# answer's check never waits behind a long document.
_turns: dict[str, threading.Lock] = {}
_MEMORY_BYTES = 256 * 1024 * 1024


class ChildFailed(Exception):
    """The child crashed or ran out of time."""


def run_in_child(
    module: str, given: bytes, *arguments: str, seconds: float, memory_bytes: int = _MEMORY_BYTES
) -> bytes:
    """Run `python -m module` on `given`, without the function's credentials, and return what it prints."""
    with _turns.setdefault(module, threading.Lock()):
        try:
            return subprocess.run(
                [sys.executable, "-P", "-m", __name__, str(memory_bytes), module, *arguments],
                input=given,
                capture_output=True,
                check=True,
                timeout=seconds,
                env={
                    "PYTHONPATH": os.pathsep.join(sys.path),
                    "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
                },
            ).stdout
        except subprocess.TimeoutExpired:
            raise ChildFailed(f"it took more than {seconds:g} s") from None
        except subprocess.CalledProcessError:
            raise ChildFailed("it crashed or ran out of memory") from None


if __name__ == "__main__":
    # The child limits itself, since code cannot safely run between fork and exec in a process with threads.
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]), int(sys.argv[1])))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__")
