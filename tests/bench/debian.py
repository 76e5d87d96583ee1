"""Debian's own binaries, which have no sleds. XRAYD_DEBIAN may name a folder that they are in."""

import os
from pathlib import Path

TOP = Path(os.environ.get("XRAYD_DEBIAN", "/"))
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")

REDIS = TOP / "usr/bin/redis-server"
NGINX = TOP / "usr/sbin/nginx"
POSTGRES = TOP / "usr/lib/postgresql/15"
PYTHON = Path("/usr/bin/python3.11")
