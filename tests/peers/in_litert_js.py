"""Outputs of TFLite files in LiteRT.js, in headless Chromium. Runs in the peers' environment."""

import json
import sys

from browser import served_in_chromium

PAGE = """<!doctype html>
<script type="importmap">
{"imports": {"@litertjs/wasm-utils": "./node_modules/@litertjs/wasm-utils/dist/index.js"}}
</script>
<input type="file">"""
RUN = """async (rows) => {
    const { loadLiteRt, loadAndCompile, Tensor } = await import("./node_modules/@litertjs/core/dist/index.js");
    await loadLiteRt("./node_modules/@litertjs/core/wasm/");
    const bytes = new Uint8Array(await document.querySelector("input").files[0].arrayBuffer());
    const model = await loadAndCompile(bytes, { accelerator: "wasm" });
    const results = [];
    for (const row of rows) {
        const tensor = ([name, [values]]) => [name, new Tensor(new Int32Array(values), [1, values.length])];
        const outputs = await model.run(Object.fromEntries(Object.entries(row).map(tensor)));
        const read = async ([name, output]) => [name, [...(await output.data())]];
        results.push(Object.fromEntries(await Promise.all(Object.entries(outputs).map(read))));
    }
    return results;
}"""

request, results = json.load(sys.stdin), []
with open(f"{request['site']}/index.html", "w") as index:
    index.write(PAGE)
with served_in_chromium(request["site"]) as (open_page, _):
    for case in request["cases"]:
        page = open_page()
        page.set_input_files("input", case["path"])
        results.append(page.evaluate(RUN, case["rows"]))
print(json.dumps(results))
