"""Follows steps on a page, on a phone's screen in headless Chromium, and tells what it shows after each."""

import json
import shutil
import sys

from browser import served_in_chromium

READ = """() => ({
    status: document.getElementById("status")?.textContent,
    verdict: document.querySelector("h2")?.textContent,
    verdict_bottom: document.querySelector("h2")?.getBoundingClientRect().bottom,
    scores: Object.fromEntries([...document.querySelectorAll("meter")].map((m) => [m.title, m.value])),
    marks: [...document.querySelectorAll("mark")].map((mark) => [mark.textContent, mark.dataset.label ?? null]),
    quoted: document.querySelector("blockquote")?.textContent,
    quote_scrolled: document.querySelector("blockquote")?.scrollTop,
    sentences: [...document.querySelectorAll("#result :is(h3, p, li:not(:has(meter)))")].map((x) => x.textContent),
    statuses: window.statuses,
    opacity: Number(getComputedStyle(document.getElementById("result") ?? document.body).opacity),
    images: document.images.length,
    ranked: [...document.querySelectorAll("meter")].map((meter) => meter.title),
    sent: window.sent,
    wasm_on_page: performance.getEntriesByType("resource").some((entry) => entry.name.endsWith(".wasm")),
    scrolls_sideways: [...document.querySelectorAll("div")].some((box) => box.scrollWidth > box.clientWidth),
    broken_numbers: [...document.querySelectorAll("td")].filter((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return /^[0-9.]+$/.test(cell.textContent) && range.getClientRects().length > 1;
    }).length,
    broken_words: [...document.querySelectorAll("td, th")].flatMap((cell) => [...cell.childNodes]).flatMap((node) =>
        [...node.textContent.matchAll(/(?<![a-z])[a-z]{2,12}(?![a-z])/g)].filter((word) => {
            const range = document.createRange();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String)),
    narrowest_text: Math.min(1e6, ...[...document.querySelectorAll("td")]
        .filter((cell) => cell.textContent.length > 60).map((cell) => cell.clientWidth)),
    width: Math.max(document.documentElement.scrollWidth, innerWidth),
})"""

# All in one turn of the page's thread, so no answer can arrive between two keystrokes.
TYPE = """(typed) => {
    const [box, post] = [document.getElementById("text"), Worker.prototype.postMessage];
    window.sent = [];
    Worker.prototype.postMessage = function (request) { sent.push(request.text); post.call(this, request); };
    for (let end = 1; end <= typed.length; end++) {
        box.value = typed.slice(0, end);
        box.dispatchEvent(new Event("input"));
    }
}"""
# The chosen file under new names, with pauses that catch its worker at each stage of loading.
CHOOSE_OFTEN = """() => {
    const [chooser, status] = [document.getElementById("model"), document.getElementById("status")];
    window.statuses = [];
    const record = (changes) => statuses.push(...changes.flatMap((x) => [...x.addedNodes].map((y) => y.textContent)));
    new MutationObserver(record).observe(status, { childList: true });
    const file = chooser.files[0];
    const choose = (name) => {
        const files = new DataTransfer();
        files.items.add(new File([file], name));
        chooser.files = files.files;
        chooser.dispatchEvent(new Event("change"));
    };
    return (async () => {
        for (let pause = 40; pause >= 0; pause--) {
            choose(`${pause}.tflite`);
            await new Promise((done) => setTimeout(done, pause));
        }
    })();
}"""
# The page's policy allows only its own server, so it refuses even this address, which needs no network.
FETCH = """fetch("data:,a").then(() => true, () => false)"""

request, seen = json.load(sys.stdin), []
with served_in_chromium(request["site"]) as (open_page, outside):
    page = open_page(
        request.get("page", ""), viewport={"width": request.get("width", 390), "height": 700}, is_mobile=True
    )
    for action, value in request["steps"]:
        if action == "choose":
            page.set_input_files("#model", value)
        elif action == "copy":
            shutil.copy(*value)
        elif action == "move":
            shutil.move(*value)
        elif action == "type fast":
            page.evaluate(TYPE, value)
        elif action == "choose often":
            page.evaluate(CHOOSE_OFTEN)
        elif action == "scroll the quote":
            page.evaluate("(top) => document.querySelector('blockquote').scrollTo({ top })", value)
        elif action == "type and get no answer":
            page.evaluate("() => { Worker.prototype.postMessage = () => {}; }")
            page.fill("#text", value)
            page.wait_for_timeout(1000)
        elif action == "leave and return":
            page.goto(page.url + value)
            page.go_back()
        elif action != "look":
            page.fill(action, value)
        page.evaluate("new Promise((done) => setTimeout(done, 50))")
        if action != "type and get no answer":
            page.wait_for_selector("[aria-busy=true]", state="detached")
        seen.append(page.evaluate(READ))
        if action == "type fast":
            seen[-1]["workers_may_fetch"] = [worker.evaluate(FETCH) for worker in page.workers]
        if request.get("screenshots"):
            page.screenshot(path=f"{request['screenshots']}/{len(seen)}.png", full_page=True)
print(json.dumps({"seen": seen, "outside": outside}))
