// The page. Text and labels reach it only as text nodes, never as HTML.
import { type Answer, InputError, loadLiteRt, Model } from "./albert";

const byId = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;
const chooser = byId<HTMLInputElement>("model");
const [text, textB] = [byId<HTMLTextAreaElement>("text"), byId<HTMLTextAreaElement>("text-b")];
const [status, result] = [byId("status"), byId("result")];

let runtime: Promise<unknown> | undefined;
let model: Model | undefined;
let problem = "Choose a .tflite file. It and your text stay on this device.";
let work = Promise.resolve();
let edits = 0;

/** One job at a time, so that a model is never closed while it runs. */
function enqueue(job: () => Promise<void>): void {
  result.ariaBusy = "true";
  const mine = (work = work.then(job).catch((error) => show(explained(error))));
  mine.then(() => (result.ariaBusy = String(work !== mine)));
}

function explained(error: unknown): string {
  if (error instanceof InputError) return error.message;
  console.error(error);
  return "LiteRT.js cannot run this file; the browser's console says why.";
}

function show(message: string, ...answer: (Node | string)[]): void {
  status.textContent = message;
  result.replaceChildren(...answer);
}

async function open(): Promise<void> {
  const file = chooser.files?.[0];
  if (!file) return respond();
  model?.close();
  model = undefined;
  show("Loading…");
  try {
    await (runtime ??= loadLiteRt("node_modules/@litertjs/core/wasm/"));
    model = await Model.open(new Uint8Array(await file.arrayBuffer()));
    textB.hidden = !model.takesPair;
    const asks = model.task === "answer";
    text.placeholder = asks ? "Question" : model.task === "fill-mask" ? "A text with a [MASK]" : "Text";
    textB.placeholder = asks ? "Passage" : "Second text";
  } catch (error) {
    problem = explained(error);
  }
  await respond();
}

async function respond(): Promise<void> {
  if (!model) return show(problem);
  const [first, second] = [text.value, model.takesPair ? textB.value : undefined];
  if (!first.trim() || second?.trim() === "") {
    return show(`Ready to ${model.task}: type ${model.takesPair ? "both texts" : "a text"}.`);
  }
  const began = performance.now();
  const { answer, truncated } = await model.predict(first, second);
  const cut = truncated ? " The text was cut: it is longer than the model reads." : "";
  show(`${model.task}, in ${(performance.now() - began).toFixed(0)} ms.${cut}`, ...shown(answer, second ?? first));
  const mark = result.querySelector("mark");
  if (mark) mark.parentElement!.scrollTop = mark.offsetTop - mark.offsetHeight;
}

function element(tag: string, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const percent = (score: number) => `${(100 * score).toFixed(1)}%`;

function bars(scores: [string, number][]): HTMLElement {
  const line = ([name, value]: [string, number]) =>
    element("li", Object.assign(element("meter"), { value, title: name }), ` ${percent(value)} ${name}`);
  return element("ul", ...scores.toSorted((a, b) => b[1] - a[1]).slice(0, 20).map(line));
}

function marked(source: string, spans: { start: number; end: number; score: number; label?: string }[]): HTMLElement {
  const [characters, quoted] = [[...source], element("blockquote")];
  let done = 0;
  for (const { start, end, score, label } of spans) {
    const mark = Object.assign(element("mark", characters.slice(start, end).join("")), { title: percent(score) });
    if (label) mark.dataset.label = label;
    quoted.append(characters.slice(done, start).join(""), mark);
    done = end;
  }
  quoted.append(characters.slice(done).join(""));
  return quoted;
}

function shown(answer: Answer, source: string): HTMLElement[] {
  const verdict = (words: string) => element("h2", words);
  if ("label" in answer) return [verdict(answer.label), bars(Object.entries(answer.scores))];
  if ("labels" in answer) return [verdict(answer.labels.join(", ") || "No label"), bars(Object.entries(answer.scores))];
  if ("value" in answer) return [verdict(answer.value.toPrecision(4))];
  if ("entities" in answer) return [verdict(`Entities: ${answer.entities.length}`), marked(source, answer.entities)];
  if ("embedding" in answer) return [element("blockquote", answer.embedding.map((x) => x.toFixed(4)).join(" "))];
  if ("masks" in answer) {
    const lists = answer.masks.map((mask) => bars(mask.map(({ token, score }) => [token, score])));
    return lists.length ? lists : [verdict("Put a [MASK] in the text")];
  }
  const found = `${answer.answer || "No answer"} (${percent(answer.score)})`;
  return answer.answer ? [verdict(found), marked(source, [answer])] : [verdict(found)];
}

function edited(): void {
  const edit = ++edits;
  enqueue(async () => (edit === edits ? respond() : undefined)); // of those that wait, only the last is answered
}

chooser.addEventListener("change", () => enqueue(open));
text.addEventListener("input", edited);
textB.addEventListener("input", edited);
// On coming back to the page, a browser restores the chosen file and sends no event for it.
addEventListener("pageshow", () => setTimeout(() => enqueue(model ? respond : open)));
show(problem);
