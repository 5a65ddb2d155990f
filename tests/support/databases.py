"""Private servers for the query languages, on free loopback ports."""

from support.programs import AS_ROOT, require
from support.servers import Server


class MySql(Server):
    PASSWORD = "p%40ss-w%C3%B6rd-9"  # percent-encoded, as in a URL

    def __init__(self):
        self._options = [require("mysqld"), "--no-defaults", *(["--user=root"] if AS_ROOT else [])]
        super().__init__()
        self._options += [f"--datadir={self.folder / 'data'}", "--innodb-redo-log-capacity=8M"]
        self.url = f"mysql://shop:{self.PASSWORD}@127.0.0.1:{self.port}/shop"

    def start(self):
        if not (self.folder / "data").exists():
            (setup := self.folder / "setup.sql").write_text(
                "SET NAMES utf8mb4;\nCREATE DATABASE shop;\n"
                "CREATE USER shop IDENTIFIED BY 'p@ss-wörd-9';\nGRANT ALL ON shop.* TO shop;\n",
                encoding="utf-8",
            )
            self._launch([*self._options, "--initialize-insecure", f"--init-file={setup}"])
            if self.process.wait():
                raise self._failure()
        super().start()

    def stop(self):
        if self.process:
            self.process.kill()  # it ignores SIGINT, and its data is about to go
        super().stop()

    def _command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", "--mysqlx=OFF"]
        return [*self._options, *network, f"--socket={self.folder / 'socket'}", "--skip-log-bin"]

    def _is_ready(self):
        return super()._is_ready() or b"ready for connections" in self.log.read_bytes()


class Mongo(Server):
    def __init__(self):
        self._program = require("mongod")
        super().__init__()
        self.url = f"mongodb://127.0.0.1:{self.port}/shop"

    def _command(self):
        network = ["--bind_ip=127.0.0.1", f"--port={self.port}", "--nounixsocket"]
        return [self._program, "--dbpath=.", *network]

    def _is_ready(self):
        return super()._is_ready() or b"Waiting for connections" in self.log.read_bytes()


class FakeSnow(Server):
    """An emulator of Snowflake, for the official connector to talk to."""

    def __init__(self):
        self._program = require("fakesnow")
        super().__init__()
        where = f"host=127.0.0.1&port={self.port}&protocol=http"
        self.url = f"snowflake://clerk:snow-secret@account/shop/public?{where}"

    def _command(self):
        quiet = ["env", "SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true"]
        return [*quiet, self._program, "--server", "--host=127.0.0.1", f"--port={self.port}"]

    def _is_ready(self):
        return super()._is_ready() or b"Uvicorn running" in self.log.read_bytes()
