"""Servers for the network tests, which run in a network namespace of their own.

Ports 80 and 8080 speak HTTP and 443 HTTPS, from the folder argv[1]; 7000 echoes; 7001 counts bytes, slowly;
7002 notes how much it receives and how that ends; 7003 sends an HTTP/1.0 body of no stated length, and then resets
(/cut), ends (/whole) or waits (/open); 3128 and 1080 are upstream proxies. UDP 53 is a DNS server that knows nothing at 127.0.0.1,
and gives every name the address 203.0.113.1, a TXT and an SRV record at 127.0.0.2. What they are asked goes to argv[1]/../requests.
"""
import http.server
import json
import os
import socket
import socketserver
import ssl
import sys
import threading
import time

import endings

os.chdir(sys.argv[1])


def note(text):
    with open("../requests", "a") as log:
        print(text, file=log)


def copy(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        note(f"{self.headers.get('Host')} {self.requestline}")

    def do_GET(self):
        if self.headers["Host"] == "proxy.golang.org" and self.path.endswith(".zip"):
            self.send_response(302)
            self.send_header("Location", f"https://storage.googleapis.com{self.path}")
            self.send_header("Content-Length", "0")
            return self.end_headers()
        if self.path != "/upgrade" or self.headers["Upgrade"] != "echo" or self.headers["Connection"] != "Upgrade":
            return super().do_GET()
        self.send_response(101)
        self.end_headers()
        self.close_connection = True
        return copy(self.connection, self.connection)

    def do_POST(self):
        body = b""
        if "Content-Length" in self.headers:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        else:
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Upstream(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        note(f"upstream {self.requestline} {self.headers.get('Proxy-Authorization')}")

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"from upstream\n")

    def do_CONNECT(self):
        if self.request_version != "HTTP/1.1":
            self.send_error(426)
            return
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[-1]))) as server:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=copy, args=(self.connection, server), daemon=True).start()
            copy(server, self.connection)


class UpstreamSocks(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        host = self.rfile.read(self.rfile.read(5)[4]).decode()
        port = int.from_bytes(self.rfile.read(2), "big")
        note(f"socks {host} {port}")
        with socket.create_connection(("127.0.0.1", port)) as server:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=copy, args=(self.connection, server), daemon=True).start()
            copy(server, self.connection)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello\n")
        copy(self.request, self.request)


class Count(socketserver.BaseRequestHandler):
    def handle(self):
        total = 0
        while data := self.request.recv(65536):
            total += len(data)
            time.sleep(0.002)
        note(f"counted {total}")


class Receive(socketserver.BaseRequestHandler):
    def handle(self):
        note(f"received {endings.receive(self.request)}")


class Send(socketserver.StreamRequestHandler):
    def handle(self):
        path = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.rfile.close()
        self.request.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(endings.SIZE))
        if path == "/cut":
            endings.reset(self.request)
        elif path == "/open":
            note(f"waited {endings.receive(self.request)}")


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, reply = self.request
        note(f"dns {json.dumps(query[12:].decode('latin-1'))}")
        question = query[12 : query.index(0, 12) + 5]
        knows = self.server.server_address[0] == "127.0.0.2"
        kind = question[-4:-2]
        data = {b"\0\1": socket.inet_aton("203.0.113.1"), b"\0\x10": b"\4text", b"\0\x21": b"\0\0\0\0\x69\x89\4node\2db\4test\0"}.get(kind, b"")
        answers = knows and bool(data)
        record = b"\xc0\x0c" + kind + b"\0\1\0\0\0\0\0" + bytes([len(data)]) + data
        head = query[:2] + bytes([0x81, 0x80 if knows else 0x83, 0, 1, 0, answers, 0, 0, 0, 0])
        reply.sendto(head + question + record * answers, self.client_address)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def handle_error(self, *arguments):
        pass


kinds = {80: Web, 8080: Web, 443: Web, 7000: Echo, 7001: Count, 7002: Receive, 7003: Send, 3128: Upstream, 1080: UpstreamSocks}
servers = {port: Server(("", port), kind) for port, kind in kinds.items()}
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("../server.pem", "../server.key")
servers[443].socket = context.wrap_socket(servers[443].socket, server_side=True, do_handshake_on_connect=False)
for server in [*servers.values(), *(socketserver.UDPServer((f"127.0.0.{n}", 53), Dns) for n in (1, 2))]:
    threading.Thread(target=server.serve_forever).start()
note("ready")
