"""A real PostgreSQL on loopback. Import both fixtures into a conftest.py; use `postgres_url`."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.harness import needs


def find_programs() -> Path | None:
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs: Path):
        self.programs = programs
        self.folder = Path(tempfile.mkdtemp(prefix="secondchair-postgres-"))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def _run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.folder / "data", *arguments],
            user=self.user,
            cwd=self.folder,
            env={"LC_ALL": "C"},
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -F"
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, encoding="UTF8") -> str:
        import psycopg

        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://test@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return f"{server}/{name}"


@pytest.fixture(scope="session")
def postgres():
    """The server. A test that stops it starts it again."""
    programs = find_programs()
    needs(programs is not None, "PostgreSQL's initdb is not installed")
    server = Postgres(programs)
    server.start()
    yield server
    server.remove()


@pytest.fixture
def postgres_url(postgres):
    """The address of a new, empty database."""
    return postgres.new_database()
