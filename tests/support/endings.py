"""Connections that end in order or by a reset, for both sides of the network tests.

upload HOST PORT   sends SIZE bytes by each way out of a sandbox, once with each ending
serve PORT         takes the four connections of `visit`: receives on two, and sends on two
visit PORT
"""
import fcntl
import socket
import struct
import sys
import termios
import time

SIZE = 3_000_000
PROXY = ("127.0.0.1", 61080)


def reset(peer):
    """Waits for the peer to take everything, since a reset drops what is still queued."""
    while struct.unpack("i", fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)))[0]:
        time.sleep(0.005)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def send(peer, end):
    peer.sendall(bytes(SIZE))
    end(peer)


def receive(peer):
    """Reads slowly, so that the end arrives while bytes are still under way. Returns their count and the ending."""
    total = 0
    try:
        while data := peer.recv(65536):
            total += len(data)
            time.sleep(0.001)
    except ConnectionResetError:
        return f"{total} reset"
    return f"{total} ended"


def through_proxy(request, reply_size):
    peer = socket.create_connection(PROXY)
    peer.sendall(request)
    if reply_size:
        peer.recv(reply_size, socket.MSG_WAITALL)
    return peer


def ways_out(host, port):
    yield socket.create_connection((host, port))
    yield through_proxy(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode(), len("HTTP/1.1 200 Connection established\r\n\r\n"))
    yield through_proxy(b"\5\1\0\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2, "big"), 12)
    yield through_proxy(f"PUT http://{host}:{port}/ HTTP/1.1\r\nContent-Length: {2 * SIZE}\r\n\r\n".encode(), 0)


def main(role, *place):
    port = int(place[-1])
    endings = [reset, socket.socket.close]
    if role == "upload":
        for end in endings:
            for peer in ways_out(place[0], port):
                send(peer, end)
    elif role == "serve":
        server = socket.create_server(("127.0.0.1", port))
        print("ready", flush=True)
        for end in endings:
            send(server.accept()[0], end)
            print(receive(server.accept()[0]))
    else:
        for end in endings:
            print(receive(socket.create_connection(("127.0.0.1", port))))
            send(socket.create_connection(("127.0.0.1", port)), end)


if __name__ == "__main__":
    main(*sys.argv[1:])
