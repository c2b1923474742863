"""A TCP relay on loopback, which stands for an address that moves."""

import socket
import threading
from contextlib import suppress


class Relay:
    """New connections go to `target`, a (host, port). `hang` makes the open ones swallow everything."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._open, self._hanging = [], set()

    def hang(self):
        self._hanging.update(self._open)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self._listener, *self._open]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self.target)
                self._open += [client, server]
                for ends in (client, server), (server, client):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                if source not in self._hanging:
                    sink.sendall(data)
        if source not in self._hanging:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
