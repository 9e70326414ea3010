"""Debian's ClickHouse on loopback: a cluster of two shards, with ZooKeeper."""

import json
import re
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

from debian_packages import Unavailable
from guest_kernels import prepare_clickhouse
from servers import free_port
from support import PATIENCE, ROOT, cannot_run, wait_for

EXAMPLES = ROOT / "examples/clickhouse"
CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host><interserver_http_host>127.0.0.1</interserver_http_host>
<http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<interserver_http_port>{between}</interserver_http_port>
<path>{folder}/</path><mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
<profiles><default/></profiles><quotas><default/></quotas>
<users><default><password/><networks><ip>127.0.0.1</ip></networks>
<profile>default</profile><quota>default</quota></default></users>
<remote_servers><lookback>{shards}</lookback></remote_servers>
<zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node></zookeeper>
<distributed_ddl><path>/clickhouse/ddl</path></distributed_ddl>
<macros><shard>{shard}</shard><replica>only</replica></macros>
</yandex>"""
SHARD = """<shard><internal_replication>true</internal_replication>
<replica><host>127.0.0.1</host><port>{}</port></replica></shard>"""


def statements(name):
    """Those of one of the examples."""
    text = re.sub(r"(?m)^--.*\n", "", (EXAMPLES / name).read_text())
    return [statement.strip() for statement in text.split(";")[:-1]]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_serving(keeper_port):
    with socket.create_connection(("127.0.0.1", keeper_port), 1) as probe, suppress(OSError):
        probe.sendall(b"srvr")
        return b"Mode: " in probe.makefile("rb").read()


def distinct_ports(count):
    ports = set()
    while len(ports) < count:
        ports.add(free_port())
    return iter(ports)


class Cluster:
    def __init__(self, driver):
        try:
            self.root = prepare_clickhouse()
        except Unavailable as reason:
            cannot_run(str(reason))
        self.driver, ports = driver, distinct_ports(7)
        self.log = open(driver.work / "clickhouse.log", "w")
        keeper, tcp = next(ports), [next(ports), next(ports)]
        self.ports = [next(ports), next(ports)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.start_keeper(keeper)
        for shard in range(2):
            folder = driver.work / f"shard{shard}"
            folder.mkdir()
            values = dict(http=self.ports[shard], tcp=tcp[shard], between=next(ports), shard=shard)
            values |= dict(folder=folder, keeper=keeper, shards="".join(map(SHARD.format, tcp)))
            (folder / "config.xml").write_text(CONFIG.format(**values))
        self.servers = [self.start(shard) for shard in range(2)]

    def launch(self, port, *command):
        process = self.driver.start(*command, stdout=self.log, stderr=subprocess.STDOUT)
        wait_for(lambda: process.poll() is not None or is_listening(port), "a server to listen")
        assert process.poll() is None, (self.driver.work / "clickhouse.log").read_text()
        return process

    def start_keeper(self, port):
        settings = f"clientPort={port}\nclientPortAddress=127.0.0.1\ndataDir=keeper\nforceSync=no\n"
        (self.driver.work / "zoo.cfg").write_text(settings + "admin.enableServer=false\n")
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        options = "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/zookeeper.jar"
        self.launch(port, "java", *options, main, "zoo.cfg")
        wait_for(lambda: is_serving(port), "ZooKeeper to serve")

    def start(self, shard):
        libraries = f"LD_LIBRARY_PATH={self.root}/usr/lib/x86_64-linux-gnu"
        config = f"--config-file={self.driver.work}/shard{shard}/config.xml"
        program = self.root / "usr/sbin/clickhouse-server"
        return self.launch(self.ports[shard], "env", libraries, program, config)

    def stop(self, shard):
        self.servers[shard].terminate()
        self.servers[shard].wait(PATIENCE)

    def run(self, statement, shard=0):
        """A query's rows, as dictionaries."""
        is_query = statement.startswith("SELECT")
        data = statement + " FORMAT JSONEachRow" * is_query
        url = self.urls[shard] + "/?output_format_json_quote_64bit_integers=0"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            lines = opener.open(url, data.encode(), PATIENCE).read().decode().splitlines()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(refusal.read().decode()) from None
        return list(map(json.loads, lines)) if is_query else None
