"""Types into the example page in headless Chromium. Runs in the peers' environment; only loopback is reachable."""

import functools
import http.server
import json
import os
import shutil
import sys
import threading

from playwright.sync_api import sync_playwright

READ = """() => ({
    scores: Object.fromEntries([...document.querySelectorAll("meter")].map((m) => [m.title, m.value])),
    embedding: JSON.parse(document.getElementById("vector").textContent || "null"),
    status: document.getElementById("status").textContent,
    images: document.images.length,
})"""
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

request = json.load(sys.stdin)
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=request["site"])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
home, outside, results = f"http://127.0.0.1:{server.server_port}/", [], []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=FLAGS, chromium_sandbox=os.geteuid() != 0
    )
    for case in request["cases"]:
        page = browser.new_page()
        page.route(
            lambda url: not url.startswith(home), lambda route: (outside.append(route.request.url), route.abort())
        )
        page.goto(home)
        page.select_option("#task", case["task"])
        page.set_input_files("#model", case["path"])
        results.append([])
        for text in case["texts"]:
            page.fill("#text", text)
            results[-1].append(page.evaluate(READ))
print(json.dumps({"results": results, "outside": outside}))
