"""
Stands between a client and a NATS server on loopback, and prints its own port.

    relay.py PORT slow   carries 250 kB/s towards the server
    relay.py PORT stall  while the file "stall" exists, passes on the greeting and nothing else,
                         and prints whether the client's TLS hello names "localhost"
"""

import os
import socket
import sys
import threading
import time

SLOW_BYTES_PER_S = 250_000


def carry(source: socket.socket, sink: socket.socket, is_slow: bool) -> None:
    try:
        while data := source.recv(5000):
            sink.sendall(data)
            time.sleep(len(data) / SLOW_BYTES_PER_S if is_slow else 0)
        sink.shutdown(socket.SHUT_RDWR)
    except OSError:
        pass


def serve(client: socket.socket, port: int, mode: str) -> None:
    with client, socket.socket() as server:
        if server.connect_ex(("127.0.0.1", port)):
            return
        if mode == "stall" and os.path.exists("stall"):
            client.sendall(server.recv(5000))
            print("stalled, with a name:", b"localhost" in client.recv(5000), flush=True)
            client.recv(5000)
            return
        threading.Thread(target=carry, args=(client, server, mode == "slow")).start()
        carry(server, client, False)


listener = socket.create_server(("127.0.0.1", 0))
print("port", listener.getsockname()[1], flush=True)
while True:
    accepted = listener.accept()[0]
    threading.Thread(target=serve, args=(accepted, int(sys.argv[1]), sys.argv[2])).start()
