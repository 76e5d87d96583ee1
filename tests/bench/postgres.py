"""PostgreSQL from Debian's source, built by gcc in several ways, and a server to run."""

import functools
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

import debian
from measure import TIMEOUT_S, Command, Failure, output_of, words
from workloads import BUILD, CACHE, source_package

SLEDS = (f"-B{BUILD}/lib/xrayd/gcc/", f"-specs={BUILD}/lib/xrayd/gcc/sleds.specs",
         "-minstrument-return=call")
FLAGS = {"plain": (), "sleds": SLEDS, "nosibling": (*SLEDS, "-fno-optimize-sibling-calls")}
# PostgreSQL refuses to run as root.
AS_USER = (("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
           if os.getuid() == 0 else ())


@functools.cache
def installed(variant: str) -> Path:
    """The folder of "debian" or one of FLAGS. XRAYD_POSTGRES may hold those, as pg-VARIANT."""
    if variant == "debian":
        return debian.POSTGRES
    folder = Path(os.environ.get("XRAYD_POSTGRES", CACHE)) / f"pg-{variant}"
    if not (folder / "bin/postgres").exists():
        objects = CACHE / f"pg-{variant}.build"
        objects.mkdir(parents=True, exist_ok=True)
        steps: list[Command] = [
            [source_package("postgresql-15") / "configure", f"--prefix={folder}",
             "--without-readline", "--without-zlib", f"CFLAGS=-O2 -g {' '.join(FLAGS[variant])}"],
            ["make", f"-j{os.cpu_count()}"], ["make", "install"]]
        # Not output_of(), whose time limit is for measurements.
        if any(subprocess.run(words(step), cwd=objects, capture_output=True).returncode != 0
               for step in steps):
            raise Failure(f"PostgreSQL does not build in {objects}")
    # The user that runs it may be unable to enter the build folder.
    return Path(shutil.copytree(folder, folder.name, symlinks=True)).resolve()


class Cluster:
    """A new database in the current folder, whose server listens only on a Unix socket there."""

    def __init__(self, variant: str, name: str) -> None:
        self.home = installed(variant)
        self.data = Path(name).resolve()
        self.data.mkdir()
        if AS_USER:
            shutil.chown(self.data, "nobody", "nogroup")
        output_of(self.tool("initdb", "--no-sync", "--no-locale"))

    def tool(self, name: str, *arguments: str | int | Path) -> Command:
        return [*AS_USER, "env", f"LD_LIBRARY_PATH={self.home / 'lib'}", f"PGDATA={self.data}",
                f"PGHOST={self.data}", "PGDATABASE=postgres", self.home / "bin" / name, *arguments]

    def server(self) -> Command:
        return self.tool("postgres", "-k", self.data, "-c", "listen_addresses=", "-c", "fsync=off",
                         "-c", "autovacuum=off", "-c", "log_min_messages=fatal")

    def regression_results(self) -> list[str]:
        """Runs the tests of `make check`. Those that need regress.so fail: it is not installed."""
        tests = self.data / "tests"
        shutil.copytree(source_package("postgresql-15") / "src/test/regress", tests)
        output_of(["chmod", "-R", "a+rwX", tests])
        command = self.tool(str(next(self.home.glob("lib/**/pg_regress"))), "--max-connections=4",
                            f"--bindir={self.home / 'bin'}", "--schedule=parallel_schedule")
        output = subprocess.run(words(command), cwd=tests, capture_output=True, text=True).stdout
        return re.findall(r"\w+ +\.\.\. (?:ok|FAILED)", output)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Waits for a server() that was just started, and stops it afterwards."""
        deadline = time.monotonic() + TIMEOUT_S
        while subprocess.run(words(self.tool("pg_isready", "-q"))).returncode != 0:
            if time.monotonic() > deadline:
                raise Failure("PostgreSQL did not start")
            time.sleep(0.1)
        try:
            yield
        finally:
            output_of(self.tool("pg_ctl", "stop"))
