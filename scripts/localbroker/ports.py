"""Finds loopback ports that stay free until a slow-starting server binds them."""

import random
import socket

# Below the kernel's ephemeral range, so no outgoing connection takes one meanwhile.
FIRST_PORT = 20000
BLOCK_SIZE = 4
BLOCKS = 3000

_claims: list[socket.socket] = []


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def _claim(first: int) -> bool:
    """Keeps other users of this module off a block for as long as this process lives."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0mq-sidecar-ports-{first}")
    except OSError:
        claim.close()
        return False
    _claims.append(claim)
    return True


def free_port() -> int:
    """Returns a free port. The two below it and the one above are free too, as RocketMQ needs."""
    for block in random.sample(range(BLOCKS), BLOCKS):
        first = FIRST_PORT + block * BLOCK_SIZE
        if all(is_free(port) for port in range(first, first + BLOCK_SIZE)) and _claim(first):
            return first + 2
    raise OSError("no free loopback port")
