"""Run a command, and leave none of its descendants behind.

    guard.py REQUEST_FD REPLY_FD FOLDER COMMAND...

Standard input is a lifeline: a pipe that only the worker holds open. It ends however the worker
does, SIGKILL included, on every Unix. This file imports little, since each cold start waits for it.
"""

import _thread
import contextlib
import fcntl
import os
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36


def processes() -> list[tuple[int, int, int]]:
    """The id, parent and group of every live process."""
    if sys.platform == "linux":
        rows = []
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                rows.append([name.encode(), *file.read().rpartition(b")")[2].split()[:3]])
    else:
        import subprocess

        command = ["/bin/ps", "-A", "-o", "pid=,stat=,ppid=,pgid="]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        rows = [row for row in rows if int(row[0]) != ps.pid]
    return [
        (int(row[0]), int(row[2]), int(row[3]))
        for row in rows
        if len(row) == 4 and not row[1].startswith(b"Z")
    ]


def descendants() -> set[int]:
    me = os.getpid()
    table = processes()
    found = {pid for pid, _, group in table if group == me}
    while more := {pid for pid, parent, _ in table if parent in found} - found:
        found |= more
    return found - {me}


def kill_descendants() -> None:
    # Look again after each round, since one of them may have forked meanwhile.
    for _ in range(200):
        if not (alive := descendants()):
            return
        for pid in alive:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)


def watch_lifeline() -> None:
    os.read(0, 1)
    kill_descendants()


def main() -> int:
    requests, replies, folder, *command = sys.argv[1:]
    if sys.platform == "linux":
        import ctypes

        # Orphans come to this process instead of init, so a daemon cannot slip away.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # a script may signal its whole group

    inherited = [int(requests), int(replies)]
    channel = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in inherited]
    for fd in inherited:
        os.close(fd)
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, channel[0], 3),
                (os.POSIX_SPAWN_DUP2, channel[1], 4),
            ],
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            setsigmask=(),
        )
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return 127

    _thread.start_new_thread(watch_lifeline, ())
    while (ended := os.wait())[0] != child:
        pass
    kill_descendants()
    if folder:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main())
