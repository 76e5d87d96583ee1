#!/usr/bin/env python3
"""Prints each record of the programs that xrayd sees. Needs only the msgpack package."""
import os
import socket

import msgpack

KINDS = ["enter", "exit", "tail-exit", "enter-arg", "custom-event", "typed-event"]
names: dict[int, dict[int, str]] = {}

daemon = socket.socket(socket.AF_UNIX)
daemon.connect(os.path.join(os.environ.get("XRAYD_DIR", "/run/xrayd"), "subscribe.sock"))
daemon.sendall(msgpack.packb({"op": "subscribe"}))

for frame in msgpack.Unpacker(daemon.makefile("rb", buffering=0)):
    if frame["type"] == "names":
        names.setdefault(frame["proc"], {}).update(row[:2] for row in frame["rows"])
    elif frame["type"] == "records":
        for kind, number, tsc, *more in frame["rows"]:
            what = names[frame["proc"]][number] if kind < 4 else number
            print(frame["pid"], frame["tid"], tsc, KINDS[kind], [what, *more], flush=True)
    else:
        print(frame, flush=True)
