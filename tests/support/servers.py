"""Servers for the network tests, which run in a network namespace of their own.

Ports 80 and 8080 speak HTTP and 443 HTTPS, from the folder argv[1]; 7000 echoes; 7001 counts bytes, slowly;
3128 is an upstream proxy; UDP 53 is a DNS server that knows nothing. What they are asked goes to argv[1]/../requests.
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
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[-1]))) as server:
            self.send_response(200)
            self.end_headers()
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


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, reply = self.request
        note(f"dns {json.dumps(query[12:].decode('latin-1'))}")
        reply.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def handle_error(self, *arguments):
        pass


servers = {port: Server(("", port), kind) for port, kind in {80: Web, 8080: Web, 443: Web, 7000: Echo, 7001: Count, 3128: Upstream}.items()}
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("../server.pem", "../server.key")
servers[443].socket = context.wrap_socket(servers[443].socket, server_side=True, do_handshake_on_connect=False)
for server in [*servers.values(), socketserver.UDPServer(("127.0.0.1", 53), Dns)]:
    threading.Thread(target=server.serve_forever).start()
note("ready")
