"""Types into the example page in headless Chromium. Runs in the peers' environment; only loopback is reachable."""

import json
import sys

from browser import served_in_chromium

READ = """() => ({
    scores: Object.fromEntries([...document.querySelectorAll("meter")].map((m) => [m.title, m.value])),
    embedding: JSON.parse(document.getElementById("vector").textContent || "null"),
    status: document.getElementById("status").textContent,
    images: document.images.length,
})"""

request, results = json.load(sys.stdin), []
with served_in_chromium(request["site"]) as (open_page, outside):
    for case in request["cases"]:
        page = open_page()
        page.select_option("#task", case["task"])
        page.set_input_files("#model", case["path"])
        results.append([])
        for text in case["texts"]:
            page.fill("#text", text)
            results[-1].append(page.evaluate(READ))
print(json.dumps({"results": results, "outside": outside}))
