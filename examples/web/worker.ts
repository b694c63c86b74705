// Runs one model for the page, off the page's thread. It is sent a file, and then one text at a time.
import { type Answer, InputError, loadLiteRt, Model } from "./albert";

export type Question = { text: string; textB?: string };
export type Request = { file: File; wasm: string } | Question;
export type About = { task: string; takesPair: boolean; minScore: number };
export type Ranking = { similarities: [line: string, cosine: number][] };
export type Result = { answer: Answer | Ranking; truncated: boolean };
export type Reply = { problem: string } | { about: About } | (Result & { ms: number });

let model: Model;
let embedded = new Map<string, Result>(); // the lines of the last request, so that a keystroke embeds only one

async function open(file: File, wasm: string): Promise<Reply> {
  try {
    // In a worker, the runtime would look for its .wasm file beside the worker's own script.
    Object.assign(self, { Module: { locateFile: (name: string) => wasm + name } });
    await loadLiteRt(wasm);
  } catch (error) {
    console.error(error);
    return { problem: "LiteRT.js did not load. Check the server, and choose the file again." };
  }
  const bytes = await file.arrayBuffer().catch(() => undefined);
  if (!bytes) return { problem: "The file is gone, or has changed since it was chosen. Choose it again." };
  model = await Model.open(new Uint8Array(bytes));
  // With no gate, a low score is only unsure, unless the threshold was chosen at export.
  const minScore = model.card.export.min_score ?? (model.card.off_topic ? (model.card.min_score ?? 0) : 0);
  return { about: { task: model.task, takesPair: model.takesPair, minScore } };
}

function cosine(one: number[], other: number[]): number {
  const dot = one.reduce((sum, value, index) => sum + value * other[index], 0);
  return dot / (Math.hypot(...one) * Math.hypot(...other) || 1);
}

async function rank(query: string, text: string): Promise<Result> {
  const lines = [...new Set(text.split("\n").map((line) => line.trim()))].filter(Boolean);
  const earlier = embedded;
  embedded = new Map();
  for (const line of [query, ...lines]) embedded.set(line, earlier.get(line) ?? (await model.predict(line)));
  const vector = (line: string) => (embedded.get(line)!.answer as { embedding: number[] }).embedding;
  return {
    answer: { similarities: lines.map((line) => [line, cosine(vector(query), vector(line))]) },
    truncated: [...embedded.values()].some((result) => result.truncated),
  };
}

async function respond({ text, textB }: Question): Promise<Reply> {
  const began = performance.now();
  const result = await (model.task === "embed" ? rank(text, textB!) : model.predict(text, textB));
  return { ...result, ms: performance.now() - began };
}

function explained(error: unknown): Reply {
  if (error instanceof InputError) return { problem: error.message };
  console.error(error);
  return { problem: "LiteRT.js cannot run this file; the browser's console says why." };
}

onmessage = async ({ data }: MessageEvent<Request>) => {
  postMessage(await ("file" in data ? open(data.file, data.wasm) : respond(data)).catch(explained));
};
