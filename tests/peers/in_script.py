"""What a module logs in headless Chromium. Runs in the peers' environment."""

import json
import sys

from browser import served_in_chromium

request = json.load(sys.stdin)
RUN = """async (name) => {
    const lines = [];
    console.log = (...parts) => lines.push(parts.join(" "));
    await import(name);
    return lines;
}"""
with served_in_chromium(request["site"]) as (open_page, _):
    print(json.dumps(open_page("labels.txt").evaluate(RUN, request["module"])))
