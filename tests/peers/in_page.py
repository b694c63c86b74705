"""Follows steps on a page, on a phone's screen in headless Chromium, and tells what it shows after each."""

import json
import sys

from browser import served_in_chromium

READ = """() => ({
    status: document.getElementById("status")?.textContent,
    verdict: document.querySelector("h2")?.textContent,
    verdict_bottom: document.querySelector("h2")?.getBoundingClientRect().bottom,
    scores: Object.fromEntries([...document.querySelectorAll("meter")].map((m) => [m.title, m.value])),
    marks: [...document.querySelectorAll("mark")].map((mark) => [mark.textContent, mark.dataset.label ?? null]),
    quoted: document.querySelector("blockquote")?.textContent,
    images: document.images.length,
    width: Math.max(document.documentElement.scrollWidth, innerWidth),
})"""

request, seen = json.load(sys.stdin), []
with served_in_chromium(request["site"]) as (open_page, outside):
    page = open_page(request.get("page", ""), viewport={"width": 390, "height": 700}, is_mobile=True)
    for action, value in request["steps"]:
        if action == "choose":
            page.set_input_files("#model", value)
        elif action == "leave and return":
            page.goto(page.url + value)
            page.go_back()
        elif action != "look":
            page.fill(action, value)
        page.evaluate("new Promise((done) => setTimeout(done, 50))")
        page.wait_for_selector("[aria-busy=true]", state="detached")
        seen.append(page.evaluate(READ))
        if request.get("screenshots"):
            page.screenshot(path=f"{request['screenshots']}/{len(seen)}.png")
print(json.dumps({"seen": seen, "outside": outside}))
