"""What the benchmark talks to: a web server on loopback, and berth's own two servers."""
import json
import os
import socket
import struct
import subprocess
import threading
import time


def serve_zeros():
    """Answers each request on a loopback port with 1 GiB."""
    listener = socket.create_server(("127.0.0.1", 0))
    block = bytes(1 << 20)

    def serve():
        while True:
            with listener.accept()[0] as client:
                client.recv(65536)
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (1 << 30))
                for _ in range(1024):
                    client.sendall(block)

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]


class Mcp:
    def __init__(self, argv):
        self.server = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, tool, **arguments):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        self.server.stdin.write(json.dumps(request).encode() + b"\n")
        self.server.stdin.flush()
        result = json.loads(self.server.stdout.readline())["result"]
        assert not result["isError"], result

    def close(self):
        self.server.communicate(timeout=60)


class Cowork:
    def __init__(self, argv, path, mounts):
        self.server = subprocess.Popen(argv + ["--socket", path])
        self.mounts = {os.path.basename(folder): {"path": folder[1:], "mode": "rw"} for folder in mounts}
        for _ in range(100):
            time.sleep(0 if os.path.exists(path) else 0.05)
        self.pipe, self.events = self.connect(path), self.connect(path)
        self.send(self.events, method="subscribeEvents")
        self.receive(self.events)

    @staticmethod
    def connect(path):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(600)
        connection.connect(path)
        return connection.makefile("rwb")

    @staticmethod
    def send(stream, **message):
        body = json.dumps(message).encode()
        stream.write(struct.pack(">I", len(body)) + body)
        stream.flush()

    @staticmethod
    def receive(stream):
        return stream.read(struct.unpack(">I", stream.read(4))[0])

    def run(self, command, *arguments):
        self.send(self.pipe, method="spawn", id=1, params={"id": "p", "name": "bench", "command": command, "args": arguments,
                                                          "additionalMounts": self.mounts, "allowedDomains": ["example.com"]})
        assert json.loads(self.receive(self.pipe))["success"]
        while not (event := self.receive(self.events)).startswith(b'{"type":"exit"'):
            pass
        assert json.loads(event)["exitCode"] == 0

    def close(self):
        self.server.terminate()
        self.server.wait(60)
