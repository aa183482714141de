"""Running a program without a shell, under a time limit, and reading its lines as they come."""

import os
import queue
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

import psutil

from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.source import MIB
from hiddenwood_adapters.formatting import LONGEST_TEXT

_WINDOWS = os.name == "nt"


def split_command(command: str | Sequence[PathLike]) -> list[str]:
    """The program and its arguments. One string is split as a shell would split it."""
    with suppress(ValueError, TypeError):
        words: Iterable[PathLike] = command
        if isinstance(command, str):
            words = splitter = shlex.shlex(command, posix=True)
            splitter.whitespace_split, splitter.commenters = True, ""
            splitter.escape = "" if _WINDOWS else "\\"  # Windows has backslashes in its paths.
        if found := [os.fspath(word) for word in words]:
            return found
    raise InputError(f"Cannot read the command {command!r}: it is empty, or a quote is open.")


def output_lines(
    arguments: Sequence[str], given: bytes, most_lines: int, timeout: float
) -> Generator[str, None, None]:
    """Run a program on the input `given`, and yield up to `most_lines` of what it prints.

    If the program fails or passes its `timeout`, that is an `OracleError`. However the generator
    ends, the program is ended with it, and so are the processes that it is running.
    """
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        # Left to itself, Windows would find a Python outside the virtual environment first.
        folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        program = shutil.which(arguments[0], path=folders) or arguments[0]
        try:
            process = subprocess.Popen(
                [program, *arguments[1:]],
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise OracleError(f"Cannot run {arguments[0]!r}: {error.strerror}") from None
        # Reading from a pipe cannot time out, so a thread passes the lines on through a queue.
        lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        pump = threading.Thread(target=_pump, args=(process.stdout, lines, most_lines), daemon=True)
        deadline = time.monotonic() + timeout

        def time_left() -> float:
            return max(0, deadline - time.monotonic())

        try:
            with _ending_on_signals(process):
                pump.start()
                while line := lines.get(timeout=time_left()):
                    if not line.endswith(b"\n") and process.wait(time_left()):
                        break  # A crash has cut this line short.
                    yield line.decode("utf-8-sig", "replace")
                status = process.wait(time_left())
            if status:
                ending = f"The program ended with status {status}. {_last_line(stderr)}"
                raise OracleError(ending.rstrip())
        except (queue.Empty, subprocess.TimeoutExpired):
            raise OracleError(f"The program passed its time limit of {timeout:g} s") from None
        finally:
            _kill(process)
            process.wait()


@contextmanager
def _ending_on_signals(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Let SIGTERM and SIGHUP end the program too, which in its own session would not get them.

    A signal that has a handler, or is ignored, is left alone. Only the main thread can set one.
    """

    def end_both(number: int, _: object) -> None:
        _kill(process)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    named = [each for each in signal.Signals if is_main and each.name in ("SIGTERM", "SIGHUP")]
    fatal = [each for each in named if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in fatal:
            signal.signal(each, end_both)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _last_line(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - LONGEST_TEXT))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """End a program that is still running, and all of its descendants."""
    descendants = []
    with suppress(psutil.Error):  # Any of these processes may end by itself in the meantime.
        if process.poll() is None:
            descendants = psutil.Process(process.pid).children(recursive=True)
    for each in process, *descendants:
        with suppress(psutil.Error):
            each.kill()


def _pump(output: IO[bytes], lines: "queue.SimpleQueue[bytes]", most: int) -> None:
    """Put up to `most` lines on the queue, and then an empty one to mark the end."""
    with output:
        for line in islice(iter(lambda: output.readline(MIB), b""), most):
            lines.put(line)
    lines.put(b"")
