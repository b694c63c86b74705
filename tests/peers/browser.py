"""A folder served on loopback, and pages of headless Chromium that can reach nothing else."""

import contextlib
import functools
import http.server
import os
import shutil
import threading

from playwright.sync_api import sync_playwright

FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def served_in_chromium(site):
    """Yields a function that opens the site in a new page, and the list of the addresses that were blocked."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    home, outside = f"http://127.0.0.1:{server.server_port}/", []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )

        def open_page(path="", **options):
            page = browser.new_page(**options)
            page.route(
                lambda url: not url.startswith(home), lambda route: (outside.append(route.request.url), route.abort())
            )
            page.goto(home + path)
            return page

        yield open_page, outside
