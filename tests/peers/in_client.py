"""Rows, offsets and answers from the reference client, in headless Chromium. Runs in the peers' environment."""

import json
import sys

from browser import served_in_chromium

RUN = """async (inputs) => {
    const { loadLiteRt, Model } = await import("./dist/albert.js");
    await loadLiteRt("node_modules/@litertjs/core/wasm/");
    const model = await Model.open(new Uint8Array(await document.querySelector("input").files[0].arrayBuffer()));
    const results = [];
    for (const texts of JSON.parse(inputs)) {
        const ids = model.rows(...texts).map((row) => row.ids);
        const offsets = texts.map((text) => model.tokenizer.encode(text).offsets);
        results.push({ ids, offsets, ...(await model.predict(...texts)) });
    }
    return JSON.stringify(results);
}"""

request, results = json.load(sys.stdin), []
with open(f"{request['site']}/blank.html", "w") as blank:
    blank.write("<input type=file>")
with served_in_chromium(request["site"]) as (open_page, _):
    for case in request["cases"]:
        page = open_page("blank.html")
        page.set_input_files("input", case["path"])
        results.append(json.loads(page.evaluate(RUN, json.dumps(case["inputs"]))))
        page.close()
print(json.dumps(results))
