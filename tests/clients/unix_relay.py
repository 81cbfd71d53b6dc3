"""A relay between two Unix sockets, to break an app's connection while both ends stay alive."""

import contextlib
import select
import socket
import socketserver
import threading


class UnixRelay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path, target_path):
        super().__init__(str(path), None)
        self._target_path = str(target_path)
        self._clients = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        self._clients.add(request)
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as target:
            target.connect(self._target_path)
            peers = {request: target, target: request}
            while True:
                for source in select.select(peers, [], [])[0]:
                    if not (chunk := source.recv(1 << 16)):
                        return
                    peers[source].sendall(chunk)

    def close_connections(self):
        """New connections still work."""
        while self._clients:
            with contextlib.suppress(OSError):  # it has closed already
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def server_close(self):
        self.shutdown()
        self.close_connections()
        super().server_close()
