"""Runs the private PostgreSQL server until its last user has gone, however that user went.

cluster.py runs this file as a script, without site-packages, so that it starts at once and stays small.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path


def keep(users_lock: str, server_lock: str, temporary_folder: str, *command: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it, and the server would too
    users = os.open(users_lock, os.O_WRONLY)
    changing = threading.Lock()

    def stop_when_deserted() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)  # held until exit: a newcomer waits, then starts afresh
        changing.acquire()  # for good: no restart after this
        server.send_signal(signal.SIGINT)

    server = subprocess.Popen(command, pass_fds=[int(server_lock)])
    threading.Thread(target=stop_when_deserted, daemon=True).start()
    while server.wait() < 0:  # killed, perhaps for want of memory, while its users still need it
        time.sleep(1)  # for its backends to notice
        if not changing.acquire(blocking=False):
            break
        server = subprocess.Popen(command, pass_fds=[int(server_lock)])
        changing.release()
    if temporary_folder:
        for leftover in Path(temporary_folder).iterdir():
            leftover.unlink()
        Path(temporary_folder).rmdir()
    os.close(int(server_lock))


if __name__ == "__main__" and os.fork() == 0:  # the starter waits only for the parent
    keep(*sys.argv[1:])
