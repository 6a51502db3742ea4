"""A process that looks from outside like an engine on GPUs: a server, with a worker's worker.

python gpu_engine.py PORT SCRAPE_FILE LIBRARY PID_FILE [DEVICE_FILE]...
"""

import mmap
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def main(port, scrape_file, library, pid_file, *device_files):
    if os.fork() == 0:
        if os.fork() == 0:
            for path in device_files:
                os.open(path, os.O_RDONLY)
            Path(pid_file).write_text(str(os.getpid()))
        signal.pause()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = Path(scrape_file).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with mmap.mmap(os.open(library, os.O_RDONLY), 0, prot=mmap.PROT_READ):
        HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
