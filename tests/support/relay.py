"""A TCP relay between two loopback ports that can be made slow, deaf or broken."""

import contextlib
import socket
import threading
import time

from localbroker import free_port


class Relay:
    """Listens on `address`, and passes bytes to and from 127.0.0.1:target_port.

    on_request and on_reply, if set, are called with each chunk and return what to pass on.
    """

    def __init__(self, target_port, port=None):
        self.target_port = target_port
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.delay_s = 0  # before each chunk, in both directions
        self.on_request = None
        self.on_reply = None
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Closes the open connections. New ones work."""
        for each in list(self._sockets):
            _shut(each)

    def refuse(self):
        """Closes the open connections, and each new one until heal()."""
        self._refusing = True
        self.cut()

    def black_hole(self):
        """Passes nothing, not even a close. As in a real partition, it arrives after heal()."""
        self._flowing.clear()

    def heal(self):
        self.delay_s = 0
        self._refusing = False
        self._flowing.set()

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.refuse()
        self._flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server:
            self._sockets.update((client, server))
            if not self._refusing and server.connect_ex(("127.0.0.1", self.target_port)) == 0:
                replies = threading.Thread(
                    target=self._pump, args=[server, client, "on_reply"], daemon=True
                )
                replies.start()
                self._pump(client, server, "on_request")
                replies.join()
            self._sockets.difference_update((client, server))

    def _pump(self, source, sink, hook):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                time.sleep(self.delay_s)
                self._flowing.wait()
                change = getattr(self, hook)
                sink.sendall(change(chunk) if change else chunk)
        self._flowing.wait()
        _shut(source)
        _shut(sink)


@contextlib.contextmanager
def relayed(cluster):
    """Yields a Relay to the cluster's broker, and an address whose clients are steered through it.

    A broker tells clients where to find it, so that is rewritten in its replies.
    """
    if cluster.kind == "kafka":
        with Relay(cluster.port) as relay:
            real, ours = (b"127.0.0.1" + p.to_bytes(4, "big") for p in (cluster.port, relay.port))
            relay.on_reply = lambda chunk: chunk.replace(real, ours)
            yield relay, relay.address
    else:
        with Relay(cluster.broker_port) as relay, Relay(cluster.port) as name_server:
            real, ours = f"127.0.0.1:{cluster.broker_port}".encode(), relay.address.encode()
            name_server.on_reply = lambda chunk: chunk.replace(real, ours)
            yield relay, name_server.address


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
