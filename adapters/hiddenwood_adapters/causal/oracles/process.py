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
from typing import IO

from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.files.atomic import PathLike

_LONGEST_LINE, _LONGEST_COMPLAINT = 2**20, 300
_WINDOWS = os.name == "nt"


def split_command(command: str | Sequence[PathLike]) -> list[str]:
    with suppress(ValueError, TypeError):
        words: Iterable[PathLike] = command
        if isinstance(command, str):
            words = splitter = shlex.shlex(command, posix=True)
            splitter.whitespace_split, splitter.commenters = True, ""
            splitter.escape = "" if _WINDOWS else "\\"  # there, it parts a path's folders
        if found := [os.fspath(word) for word in words]:
            return found
    raise InputError(f"Cannot read the command {command!r}: it is empty, or a quote is open.")


def output_lines(
    arguments: Sequence[str], given: bytes, most_lines: int, timeout: float
) -> Generator[str, None, None]:
    """The program is ended, with its children, however this ends."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        # Left to itself, Windows looks beside the interpreter first, and so outside an environment.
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
                        break  # cut short by a crash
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
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_COMPLAINT))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):  # such as macOS's EPERM for a group whose members have all ended
        if not _WINDOWS:
            os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    process.kill()


def _pump(output: IO[bytes], lines: "queue.SimpleQueue[bytes]", most: int) -> None:
    with output:
        for _ in range(most):
            if not (line := output.readline(_LONGEST_LINE)):
                break
            lines.put(line)
    lines.put(b"")
