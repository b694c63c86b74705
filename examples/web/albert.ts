// The reference client: opens a TFLite file from `albert-tf export`, and gives the answers of `albert-tf predict`.
//
//   await loadLiteRt("node_modules/@litertjs/core/wasm/");
//   const model = await Model.open(bytes);
//   const { answer, truncated } = await model.predict("great film");
import { type CompiledModel, loadAndCompile, Tensor } from "@litertjs/core";
import { strFromU8, unzipSync } from "fflate";
import { bestTags, tagParts, validSteps } from "./tags";
import { type Encoding, sentencePiece, type Span, type Tokenizer, wordPiece } from "./tokenizers";

export { loadLiteRt } from "@litertjs/core";

/** `albert_tf.json`, as far as a client needs it. */
export type Card = {
  format_version: number;
  labels: string[];
  thresholds?: number[];
  pair: boolean;
  no_answer: boolean;
  prefixes?: string[];
  max_answer?: number;
  iob2?: boolean;
  apart?: string[];
  tags?: string[];
  slots?: Record<string, string[]>;
  off_topic?: boolean;
  /** Under this score, a text is off topic. */
  min_score?: number | null;
  export: { task: string; length: number; dynamic?: boolean; looped?: boolean; max_bytes?: number; min_score?: number };
};
export type Entity = { text: string; label: string; role?: string; start: number; end: number; score: number };
export type Guess = { id: number; token: string; score: number };
export type Answer =
  | { label: string; score: number; scores: Record<string, number> }
  | { label: string; score: number; scores: Record<string, number>; entities: Entity[] }
  | { labels: string[]; scores: Record<string, number> }
  | { value: number }
  | { entities: Entity[] }
  | { answer: string; start: number; end: number; score: number }
  | { masks: Guess[][] }
  | { embedding: number[] };

/** One input of the network. A window also has `first`, its place among the text's tokens, and their `offsets`. */
export type Row = { ids: number[]; secondStart: number; truncated: boolean; first: number; offsets: Span[] };
type Outputs = Record<string, number[]>;
type Input = { model: Model; text: string; textB?: string };
type Task = { rows(input: Input): Row[]; decode(input: Input, rows: Row[], outputs: Outputs[]): Answer };

/** A fault of the file or the text, in one sentence for the user. */
export class InputError extends Error {}

const TAG_OVERLAP = 32; // these five count tokens
const [ANSWER_OVERLAP, MAX_QUESTION, MAX_ANSWER, MAX_MASKS] = [128, 64, 30, 20];
const SUGGESTIONS = 5;
const MAX_TEXT = 1_000_000;
const CHARACTERS_PER_TOKEN = 8; // seldom more
const maxAnswer = (card: Card) => card.max_answer ?? MAX_ANSWER;

export class Model {
  private constructor(
    readonly card: Card,
    readonly tokenizer: Tokenizer,
    private readonly network: CompiledModel,
  ) {}

  static async open(file: Uint8Array): Promise<Model> {
    const { card, tokenizer } = unpack(file);
    const { task, dynamic, looped } = card.export;
    if (card.format_version !== 1) throw new InputError("This file needs a newer client.");
    if (!Object.hasOwn(TASKS, task)) throw new InputError(`This client does not answer the task ${task}.`);
    if (dynamic || looped) throw new InputError("Export this model again, without --length dynamic or --looped.");
    return new Model(card, tokenizer, await loadAndCompile(file, { accelerator: "wasm" }));
  }

  get task(): string {
    return this.card.export.task;
  }

  get length(): number {
    return this.card.export.length;
  }

  /** For `answer`, `text` is the question and `textB` the passage. */
  get takesPair(): boolean {
    return this.task === "answer" || (this.card.pair && !["tag", "intent", "embed"].includes(this.task));
  }

  rows(text: string, textB?: string): Row[] {
    if (this.takesPair && textB === undefined) throw new InputError("This model takes two texts.");
    if (text.length + (textB?.length ?? 0) > MAX_TEXT) throw new InputError("The text is over a million characters.");
    return TASKS[this.task].rows({ model: this, text, textB });
  }

  /** `truncated` says that some of the text was not read. */
  async predict(text: string, textB?: string): Promise<{ answer: Answer; truncated: boolean }> {
    const rows = this.rows(text, textB);
    if (this.card.export.max_bytes) return this.predictFromText({ model: this, text, textB }, rows);
    const outputs = [];
    for (const row of rows) outputs.push(await this.run(this.idInputs(row)));
    const answer = TASKS[this.task].decode({ model: this, text, textB }, rows, outputs);
    return { answer, truncated: rows.some((row) => row.truncated) };
  }

  close(): void {
    this.network.delete();
  }

  /** Such a file tokenizes by itself, and finds its own entities and answers. */
  private async predictFromText(input: Input, rows: Row[]): Promise<{ answer: Answer; truncated: boolean }> {
    if (input.textB !== undefined && !this.takesPair) throw new InputError("This model takes one text.");
    const size = this.card.export.max_bytes!;
    const inputs: Record<string, Tensor> = {};
    let isCut = false;
    for (const [name, text] of Object.entries({ text: input.text, text_b: input.textB })) {
      if (text === undefined) continue;
      const bytes = new Uint8Array(size);
      isCut ||= new TextEncoder().encodeInto(text, bytes).read < text.length;
      inputs[name] = new Tensor(bytes, [1, size]);
    }
    const outputs = await this.run(inputs);
    const answer = (FROM_TEXT[this.task] ?? TASKS[this.task].decode)(input, rows, [outputs]);
    return { answer, truncated: isCut || outputs.truncated[0] > 0 };
  }

  private idInputs({ ids, secondStart }: Row): Record<string, Tensor> {
    const padded = (values: number[]) =>
      new Tensor(Int32Array.from({ length: this.length }, (_, place) => values[place] ?? 0), [1, this.length]);
    return {
      ids: padded(ids),
      mask: padded(ids.map(() => 1)),
      segment_ids: padded(ids.map((_, place) => Number(place >= secondStart))),
    };
  }

  private async run(inputs: Record<string, Tensor>): Promise<Outputs> {
    const tensors = await this.network.run(inputs);
    const outputs: Outputs = {};
    for (const [name, tensor] of Object.entries(tensors)) outputs[name] = Array.from(await tensor.data());
    for (const tensor of [...Object.values(inputs), ...Object.values(tensors)]) tensor.delete();
    return outputs;
  }
}

/** The file is also a zip archive, of its card and vocabulary. */
function unpack(file: Uint8Array): { card: Card; tokenizer: Tokenizer } {
  try {
    if (strFromU8(file.subarray(4, 8)) !== "TFL3") throw new Error("not TFLite");
    const files = unzipSync(file);
    const json = (name: string) => JSON.parse(strFromU8(files[name]));
    const tokenizer = files["vocab.txt"]
      ? wordPiece(strFromU8(files["vocab.txt"]), json("tokenizer_config.json"))
      : sentencePiece(files["spiece.model"]);
    return { card: json("albert_tf.json"), tokenizer };
  } catch (cause) {
    throw new InputError("This is not a whole .tflite file from albert-tf export.", { cause });
  }
}

// From text to rows

/** `[CLS] first [SEP]`, or `[CLS] first [SEP] second [SEP]` with the longer text cut until both fit. */
function makeRow({ tokenizer, length }: Model, first: number[], second?: number[]): Row {
  const { cls, sep } = tokenizer.special;
  const between = Array<number>(second ? tokenizer.separators : 0).fill(sep);
  const room = length - 2 - between.length;
  const a = Math.min(first.length, second ? Math.max(room - second.length, Math.ceil(room / 2)) : room);
  const b = Math.min(second?.length ?? 0, room - a);
  const ids = [cls, ...first.slice(0, a), ...between, ...(second?.slice(0, b) ?? []), sep];
  const truncated = a + b < first.length + (second?.length ?? 0);
  return { ids, secondStart: a + 1 + (between.length || 1), truncated, first: 0, offsets: [] };
}

/** The ids of no more of a long text than overfills a row. A cut at a space changes no token before it. */
function firstIds({ tokenizer, length }: Model, text: string): number[] {
  for (let size = CHARACTERS_PER_TOKEN * length; ; size *= 4) {
    const cut = text.indexOf(" ", size);
    const { ids } = tokenizer.encode(cut < 0 ? text : text.slice(0, cut));
    if (cut < 0 || ids.length > length) return ids;
  }
}

function oneRow({ model, text, textB }: Input, encode = (text: string) => firstIds(model, text)): Row[] {
  const prefixes = model.card.prefixes ?? [];
  const prefix = prefixes.some((each) => text.startsWith(each)) ? "" : (prefixes[0] ?? "");
  return [makeRow(model, encode(prefix + text), textB === undefined ? undefined : encode(textB))];
}

/** Rows that cover a text of any length, each after the `question` if there is one. */
function windows(model: Model, { ids, offsets }: Encoding, overlap: number, question?: number[]): Row[] {
  const room = model.length - 2 - (question ? model.tokenizer.separators + question.length : 0);
  const step = room - Math.min(overlap, Math.floor(room / 2));
  const rows = [];
  for (let first = 0; first < Math.max(ids.length - room, 0) + step; first += step) {
    const part = ids.slice(first, first + room);
    const row = question ? makeRow(model, question, part) : makeRow(model, part);
    rows.push({ ...row, first, offsets: offsets.slice(first, first + room) });
  }
  return rows;
}

function questionRows({ model, text, textB }: Input): Row[] {
  const whole = model.tokenizer.encode(text).ids;
  const question = whole.slice(0, Math.min(MAX_QUESTION, Math.floor((model.length - 3) / 2)));
  const rows = windows(model, model.tokenizer.encode(textB!), Math.max(ANSWER_OVERLAP, maxAnswer(model.card)), question);
  return rows.map((row) => ({ ...row, truncated: question.length < whole.length }));
}

function maskedRow(input: Input): Row[] {
  const { tokenizer } = input.model;
  const encode = (text: string) =>
    text.split("[MASK]").flatMap((part) => [tokenizer.special.mask, ...tokenizer.encode(part).ids]).slice(1);
  const typed = `${input.text} ${input.textB ?? ""}`.split("[MASK]").length - 1;
  const rows = oneRow(input, encode);
  if (typed > MAX_MASKS) throw new InputError(`A text may have ${MAX_MASKS} masks at most.`);
  if (countMasks(input.model, rows[0]) < typed) throw new InputError("A [MASK] lies past what the model reads.");
  return rows;
}

// From outputs to answers

const argmax = (values: number[]) => values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
const quote = (characters: string[], start: number, end: number) => characters.slice(start, end).join("");
/** A type with a role is learnt as `city::origin`. */
function labelAndRole(type: string): { label: string; role?: string } {
  const [, label, role] = type.match(/^(.*?)::(.+)$/s) ?? [];
  return role ? { label, role } : { label: type };
}
const byLabel = ({ labels }: Card, scores: number[]) => Object.fromEntries(labels.map((name, i) => [name, scores[i]]));
const countMasks = (model: Model, row: Row) => row.ids.filter((id) => id === model.tokenizer.special.mask).length;

function softmax(logits: number[]): number[] {
  const most = Math.max(...logits);
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit - most), 0);
  return logits.map((logit) => Math.exp(logit - most) / total);
}

function bestLabel({ model: { card } }: Input, _: Row[], [{ scores }]: Outputs[]): Answer {
  return { label: card.labels[argmax(scores)], score: scores[argmax(scores)], scores: byLabel(card, scores) };
}

function labelsOverThresholds({ model: { card } }: Input, _: Row[], [{ scores }]: Outputs[]): Answer {
  const chosen = [...scores.keys()].filter((index) => scores[index] >= Math.fround(card.thresholds?.[index] ?? 0.5));
  const labels = chosen.sort((a, b) => scores[b] - scores[a]).map((index) => card.labels[index]);
  return { labels, scores: byLabel(card, scores) };
}

function guesses({ model }: Input, [row]: Row[], [{ token_ids, scores }]: Outputs[]): Answer {
  const all = token_ids.map((id, index) => ({ id, token: model.tokenizer.plain(id), score: scores[index] }));
  const ofMask = (_: unknown, mask: number) => all.slice(mask * SUGGESTIONS, (mask + 1) * SUGGESTIONS);
  return { masks: Array.from({ length: countMasks(model, row) }, ofMask) };
}

/** The best span of any window, unless the model may abstain and every window would sooner point at [CLS]. */
function bestSpan({ model, textB }: Input, rows: Row[], outputs: Outputs[]): Answer {
  let best = { logit: -Infinity, score: 0, start: 0, end: 0 };
  let none = { ...best, logit: Infinity };
  rows.forEach(({ ids, secondStart, offsets }, index) => {
    const [starts, ends] = ["start_logits", "end_logits"].map((name) => outputs[index][name].slice(0, ids.length));
    const [startChances, endChances] = [softmax(starts), softmax(ends)];
    const pair = (first: number, last: number) => ({
      logit: starts[first] + ends[last],
      score: startChances[first] * endChances[last],
    });
    if (pair(0, 0).logit < none.logit) none = { ...none, ...pair(0, 0) };
    for (let first = 0; first < offsets.length; first++) {
      for (let last = first; last < Math.min(first + maxAnswer(model.card), offsets.length); last++) {
        const span = pair(secondStart + first, secondStart + last);
        if (span.logit > best.logit) best = { ...span, start: offsets[first][0], end: offsets[last][1] };
      }
    }
  });
  const abstains = best.logit === -Infinity || (model.card.no_answer && none.logit > best.logit);
  const { start, end, score } = abstains ? none : best;
  return { answer: quote([...textB!], start, end), start, end, score };
}

/** A token that is all punctuation is a word, and so is one in a script without spaces, such as Han or Thai. */
const WHOLE_WORD = /^[\p{P}\p{S}]+$|^[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]/u;

/** The words of the whole text, each with the scores of its first token. */
function scoredWords({ tokenizer }: Model, rows: Row[], tagScores: number[][], count: number) {
  const words: { start: number; end: number; scores: number[] }[] = [];
  const isWhole = (id: number) => id !== tokenizer.special.unk && WHOLE_WORD.test(tokenizer.plain(id));
  let [done, before] = [0, -1];
  rows.forEach(({ ids, first, offsets }, index) => {
    const next = rows[index + 1]; // where two windows overlap, each gives the half nearer its middle
    const stop = next ? Math.floor((next.first + first + offsets.length) / 2) : first + offsets.length;
    for (; done < stop; done++) {
      const place = done - first + 1; // after [CLS]
      const [id, [start, end]] = [ids[place], offsets[place - 1]];
      const followsBareSpace = tokenizer.pieces[before] === "▁";
      if (before < 0 || (!followsBareSpace && (tokenizer.startsWord(id) || isWhole(id) || isWhole(before)))) {
        words.push({ start, end, scores: tagScores[index].slice(place * count, (place + 1) * count) });
      }
      words.at(-1)!.end = end;
      before = id;
    }
  });
  return words;
}

/** With `kinds`, only entities of those types. */
function entities({ model, text }: Input, rows: Row[], tagScores: number[][], kinds?: string[]): Entity[] {
  const runs: { label: string; start: number; end: number; scores: number[] }[] = [];
  const tags = kinds ? model.card.tags! : model.card.labels;
  const words = scoredWords(model, rows, tagScores, tags.length);
  const best = bestTags(words.map((word) => word.scores), validSteps(tags, model.card, kinds));
  let open = ""; // the type of the entity that the next word may continue
  for (const [index, { start, end, scores }] of words.entries()) {
    const { prefix, label } = tagParts(tags[best[index]]);
    if (label && (label !== open || /[BUS]/i.test(prefix))) runs.push({ label, start, end, scores: [] });
    if (label) {
      runs.at(-1)!.end = end;
      runs.at(-1)!.scores.push(scores[best[index]]);
    }
    open = /[LEUS]/i.test(prefix) ? "" : label;
  }
  const characters = [...text];
  return runs.map(({ label, start, end, scores }) => {
    const score = scores.reduce((sum, each) => sum + each) / scores.length;
    return { text: quote(characters, start, end), ...labelAndRole(label), start, end, score };
  });
}

/** The mean of the windows' scores, and the entities that the best label may have. */
function intent(input: Input, rows: Row[], outputs: Outputs[]): Answer {
  const scores = outputs[0].scores.map((_, i) => outputs.reduce((sum, each) => sum + each.scores[i], 0) / outputs.length);
  const kinds = input.model.card.slots![input.model.card.labels[argmax(scores)]] ?? [];
  const found = entities(input, rows, outputs.map((each) => each.tag_scores), kinds);
  return { ...bestLabel(input, rows, [{ scores }]), entities: found } as Answer;
}

// From the outputs of a file that takes text

/** Takes an offset in UTF-8 to one in code points. */
function offsetsOf(text: string): (offset: number) => number {
  const bytes = new TextEncoder().encode(text);
  return (offset) => bytes.subarray(0, offset).filter((byte) => (byte & 0xc0) !== 0x80).length;
}

function listedEntities({ text }: Input, tags: string[], outputs: Outputs, scores: number[]): Entity[] {
  const types = [...new Set(tags.map((tag) => tagParts(tag).label))].filter(Boolean);
  const [characters, place] = [[...text], offsetsOf(text)];
  return scores.slice(0, outputs.count[0]).map((score, index) => {
    const [start, end] = outputs.entities.slice(3 * index, 3 * index + 2).map(place);
    const type = types[outputs.entities[3 * index + 2]];
    return { text: quote(characters, start, end), ...labelAndRole(type), start, end, score };
  });
}

const FROM_TEXT: Record<string, Task["decode"]> = {
  tag: (input, _, [outputs]) => ({ entities: listedEntities(input, input.model.card.labels, outputs, outputs.scores) }),
  intent: (input, rows, [outputs]) => {
    const found = listedEntities(input, input.model.card.tags!, outputs, outputs.entity_scores);
    return { ...bestLabel(input, rows, [outputs]), entities: found } as Answer;
  },
  answer: ({ textB }, _, [{ span, score }]) => {
    const [start, end] = span.map(offsetsOf(textB!));
    return { answer: quote([...textB!], start, end), start, end, score: score[0] };
  },
};

const tagRows = ({ model, text }: Input) => windows(model, model.tokenizer.encode(text), TAG_OVERLAP);

const TASKS: Record<string, Task> = {
  classify: { rows: oneRow, decode: bestLabel },
  multilabel: { rows: oneRow, decode: labelsOverThresholds },
  regress: { rows: oneRow, decode: (_input, _rows, [{ value }]) => ({ value: value[0] }) },
  tag: {
    rows: tagRows,
    decode: (input, rows, outputs) => ({ entities: entities(input, rows, outputs.map((each) => each.scores)) }),
  },
  intent: { rows: tagRows, decode: intent },
  answer: { rows: questionRows, decode: bestSpan },
  "fill-mask": { rows: maskedRow, decode: guesses },
  embed: { rows: oneRow, decode: (_input, _rows, [{ embedding }]) => ({ embedding }) },
};
