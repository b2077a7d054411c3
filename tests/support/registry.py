"""registry.py LAYOUT: serves an OCI layout to skopeo as a registry on loopback, and prints its address."""
import http.server
import json
import pathlib
import sys

layout = pathlib.Path(sys.argv[1])
tags = {entry["annotations"]["org.opencontainers.image.ref.name"]: entry["digest"]
        for entry in json.loads((layout / "index.json").read_text())["manifests"]}


class Registry(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.split("/")[-1]
        blob = layout / "blobs" / tags.get(name, name).replace(":", "/")
        body = blob.read_bytes() if blob.is_file() else b"{}"
        self.send_response(200 if blob.exists() else 404)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
