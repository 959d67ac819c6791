"""A real nginx on a free loopback port, in front of a test's server."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.server import eventually
from tests.shared import require

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path cgi; uwsgi_temp_path cgi; scgi_temp_path cgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 404; }}
        location /ml/ {{
            proxy_pass {upstream};
            proxy_redirect off;
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


@contextmanager
def nginx(upstream):
    """The address of a proxy that passes /ml/ on. It removes that prefix if `upstream` ends with a slash."""
    require(program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, upstream=upstream))
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                # It writes the file once it has the port.
                eventually(lambda: (folder / "nginx.pid").exists() or process.poll() is not None, "nginx to start")
                assert process.poll() is None
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()
