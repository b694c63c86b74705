// The page. Text and labels reach it only as text nodes, never as HTML.
import type { About, Question, Reply, Request, Result } from "./worker";

const byId = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;
const chooser = byId<HTMLInputElement>("model");
const [text, textB] = [byId<HTMLTextAreaElement>("text"), byId<HTMLTextAreaElement>("text-b")];
const [status, result] = [byId("status"), byId("result")];

const MOST_BARS = 20;
const PLACEHOLDERS: Record<string, string[]> = {
  answer: ["Question", "Passage"],
  embed: ["Query", "Some texts to rank, one on each line"],
  "fill-mask": ["A text with a [MASK]"],
};
const absolute = (path: string) => new URL(path, location.href).href;
// A worker that starts from a blob is bound by the page's content policy. One that starts from its file is not.
const WORKER = URL.createObjectURL(
  new Blob([`importScripts(${JSON.stringify(absolute("dist/worker.js"))})`], { type: "text/javascript" }),
);

let chosen: File | undefined;
let worker: Worker | undefined;
let model: About | undefined;
let problem = "Choose a .tflite file. It and your text stay on this device.";
let asked: Request | undefined; // what the worker is busy with
let editedSince = false;

function show(message: string, ...answer: (Node | string)[]): void {
  status.textContent = message;
  result.replaceChildren(...answer);
}

/** Each file gets a new worker, so nothing is left of the last model, or of a runtime that failed to load. */
function open(): void {
  const file = chooser.files?.[0];
  if (!file || file === chosen) return;
  [chosen, model] = [file, undefined];
  if (worker) worker.onerror = null; // stopping one that is still loading counts as an error
  worker?.terminate();
  worker = new Worker(WORKER);
  worker.onmessage = ({ data }) => receive(data);
  worker.onerror = () => receive({ problem: "The worker did not load. Check the server, and choose the file again." });
  show("Loading…");
  send({ file, wasm: absolute("node_modules/@litertjs/core/wasm/") });
}

function send(request: Request): void {
  [asked, editedSince, result.ariaBusy] = [request, false, "true"];
  worker!.postMessage(request);
}

/** Edits made while the worker is busy wait for it, and only the latest text is then sent. */
function ask(): void {
  editedSince = true;
  if (asked) return;
  if (!model) return show(problem);
  const question = { text: text.value, textB: textB.hidden ? undefined : textB.value };
  if (question.text.trim() && question.textB?.trim() !== "") return send(question);
  show(`Ready to try ${model.task}: type ${textB.hidden ? "a text" : "both texts"}.`);
}

function receive(reply: Reply): void {
  const question = asked as Question;
  [asked, result.ariaBusy] = [undefined, "false"];
  if ("problem" in reply) {
    show((problem = reply.problem));
  } else if ("about" in reply) {
    model = reply.about;
    textB.hidden = !model.takesPair && model.task !== "embed";
    [text.placeholder, textB.placeholder = "Second text"] = PLACEHOLDERS[model.task] ?? ["Text"];
    editedSince = true;
  } else {
    const cut = reply.truncated ? " The text was cut: it is longer than the model reads." : "";
    const scrolled = result.querySelector("blockquote")?.scrollTop;
    show(`${model!.task}, in ${reply.ms.toFixed(0)} ms.${cut}`, ...shown(reply.answer, question.textB ?? question.text));
    const mark = result.querySelector("mark");
    // An answer is brought into view. Among entities, the reader's place is kept while they type.
    const top = scrolled && !("answer" in reply.answer) ? scrolled : mark ? mark.offsetTop - mark.offsetHeight : 0;
    result.querySelector("blockquote")?.scrollTo({ top });
  }
  if (editedSince) ask();
}

function element(tag: string, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const percent = (score: number) => `${(100 * score).toFixed(1)}%`;
const verdict = (words: string) => element("h2", words);

function bars(scores: [string, number][], format = percent): HTMLElement {
  const line = ([name, value]: [string, number]) =>
    element("li", Object.assign(element("meter"), { value, title: name }), ` ${format(value)} ${name}`);
  const lines = scores.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_BARS).map(line);
  if (scores.length > MOST_BARS) lines.push(element("li", `These are the best ${MOST_BARS} of ${scores.length}.`));
  return element("ul", ...lines);
}

type Marked = { start: number; end: number; score: number; label?: string; role?: string };

function marked(source: string, spans: Marked[]): HTMLElement {
  const [characters, quoted] = [[...source], element("blockquote")];
  let done = 0;
  for (const { start, end, score, label, role } of spans) {
    const mark = Object.assign(element("mark", characters.slice(start, end).join("")), { title: percent(score) });
    if (label) mark.dataset.label = role ? `${label} (${role})` : label;
    quoted.append(characters.slice(done, start).join(""), mark);
    done = end;
  }
  quoted.append(characters.slice(done).join(""));
  return quoted;
}

function shown(answer: Result["answer"], source: string): HTMLElement[] {
  if ("label" in answer) {
    const scores = bars(Object.entries(answer.scores));
    if (answer.score < model!.minScore) {
      return [verdict("Off topic"), element("p", `A label needs a score of ${percent(model!.minScore)} or more.`), scores];
    }
    return [verdict(answer.label), ...("entities" in answer ? [marked(source, answer.entities)] : []), scores];
  }
  if ("labels" in answer) return [verdict(answer.labels.join(", ") || "No label"), bars(Object.entries(answer.scores))];
  if ("value" in answer) return [verdict(answer.value.toPrecision(4))];
  if ("entities" in answer) return [verdict(`Entities: ${answer.entities.length}`), marked(source, answer.entities)];
  if ("similarities" in answer) {
    return [verdict("Nearest first, by cosine similarity"), bars(answer.similarities, (cosine) => cosine.toFixed(3))];
  }
  if ("masks" in answer) {
    const lists = answer.masks.map((mask) => bars(mask.map(({ token, score }) => [token, score])));
    if (lists.length > 1) return lists.flatMap((list, index) => [element("h3", `Mask ${index + 1}`), list]);
    return lists.length ? lists : [verdict("Put a [MASK] in the text")];
  }
  if (!("answer" in answer)) return [];
  const found = `${answer.answer || "No answer"} (${percent(answer.score)})`;
  return answer.answer ? [verdict(found), marked(source, [answer])] : [verdict(found)];
}

chooser.addEventListener("change", open);
chooser.addEventListener("cancel", open); // all that a browser sends when the same path is chosen again
text.addEventListener("input", ask);
textB.addEventListener("input", ask);
// On coming back to the page, a browser restores the chosen file and sends no event for it.
addEventListener("pageshow", () => setTimeout(open));
show(problem);
