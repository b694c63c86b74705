// The two vocabularies that an export may carry, with the ids and offsets that Python gives.
// Hugging Face's library reads no `spiece.model` and gives no offsets, so this file adds both.
import { BertNormalizer, BertPreTokenizer, Unigram, WordPiece } from "@huggingface/tokenizers";
import { PbfReader } from "pbf";

/** The first character and one past the last, in code points, as Python counts them. */
export type Span = [number, number];
export type Encoding = { ids: number[]; offsets: Span[] };

export interface Tokenizer {
  pieces: string[];
  special: { unk: number; cls: number; sep: number; mask: number };
  /** How many [SEP] stand between the texts of a pair. */
  separators: number;
  /** No text yields [CLS], [SEP] or [MASK]. */
  encode(text: string): Encoding;
  /** A piece without its mark of where words start. */
  plain(id: number): string;
  startsWord(id: number): boolean;
}

const SPACE = "▁";
const RARE_HAN = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/u;

export function wordPiece(vocabulary: string, settings: Record<string, boolean>): Tokenizer {
  const pieces = vocabulary.split("\n").slice(0, -1);
  const vocab = Object.fromEntries(pieces.map((piece, id) => [piece, id]));
  const model = new WordPiece({ type: "WordPiece", vocab, unk_token: "[UNK]", continuing_subword_prefix: "##" });
  const words = new BertPreTokenizer();
  const normalizer = new BertNormalizer({
    type: "BertNormalizer",
    clean_text: true,
    lowercase: settings.do_lower_case,
    strip_accents: settings.strip_accents,
    handle_chinese_chars: settings.tokenize_chinese_chars,
  });
  const plain = (id: number) => pieces[id].replace(/^##/, "");

  function encode(text: string): Encoding {
    const characters = [...text];
    const folded = characters.map((character) =>
      normalizer.normalize(settings.tokenize_chinese_chars && RARE_HAN.test(character) ? ` ${character} ` : character),
    );
    const normalized = folded.join("");
    const origins = folded.flatMap((part, index) => Array<number>(part.length).fill(index));
    const isStrippedMark = (index: number) => folded[index] === "" && /\p{Mn}/u.test(characters[index]);
    const encoding: Encoding = { ids: [], offsets: [] };
    let at = 0;
    for (const word of words.pre_tokenize_text(normalized)) {
      at = normalized.indexOf(word, at);
      for (const piece of model.encode([word])) {
        const length = piece === "[UNK]" ? word.length : plain(vocab[piece]).length;
        let end = origins[at + length - 1] + 1;
        while (isStrippedMark(end)) end++;
        encoding.ids.push(vocab[piece]);
        encoding.offsets.push([origins[at], end]);
        at += length;
      }
    }
    return encoding;
  }

  const special = { unk: vocab["[UNK]"], cls: vocab["[CLS]"], sep: vocab["[SEP]"], mask: vocab["[MASK]"] };
  return { pieces, special, separators: 1, encode, plain, startsWord: (id) => !pieces[id].startsWith("##") };
}

export function sentencePiece(file: Uint8Array): Tokenizer {
  const { pieces, scores, rules } = readSentencePiece(file);
  const isXlmR = pieces[0] === "<s>";
  const special = isXlmR ? { unk: 3, cls: 0, sep: 2, mask: pieces.length - 1 } : { unk: 1, cls: 2, sep: 3, mask: 4 };
  const isText = (id: number) => id > 3 && id !== special.mask;
  const vocab = pieces.map((piece, id): [string, number] => [isText(id) ? piece : `\0 ${id}`, scores[id]]);
  const model = new Float32Unigram({ type: "Unigram", vocab, unk_id: special.unk }, "");

  function encode(text: string): Encoding {
    const characters = [...text];
    const { normalized, origins } = normalize(characters, rules);
    const encoding: Encoding = { ids: [], offsets: [] };
    let at = 0;
    for (const piece of model.tokenize(normalized)) {
      const id = model.tokens_to_ids.get(piece) ?? special.unk;
      const joinsUnknown = id === special.unk && encoding.ids.at(-1) === id;
      let start = joinsUnknown ? encoding.offsets.pop()![0] : origins[at];
      at += [...piece].length;
      while (start < origins[at] && /[\p{White_Space}\x1c-\x1f]/u.test(characters[start])) start++;
      if (!joinsUnknown) encoding.ids.push(id);
      encoding.offsets.push([start, origins[at]]);
    }
    return encoding;
  }

  const plain = (id: number) => pieces[id].replaceAll(SPACE, "");
  const separators = isXlmR ? 2 : 1;
  return { pieces, special, separators, encode, plain, startsWord: (id) => pieces[id].startsWith(SPACE) };
}

/** Sums scores in float32, as SentencePiece does. That rounding is what settles a tie, as in "soooo". */
class Float32Unigram extends Unigram {
  tokenize(normalized: string): string[] {
    const characters = [...normalized];
    const best = [{ score: 0, start: 0, piece: "" }]; // the last piece of the best spelling that ends at each place
    characters.forEach((character, start) => {
      const known = [...this.trie.common_prefix_search(characters, start)];
      for (const piece of known.includes(character) ? known : [...known, character]) {
        const score = Math.fround(best[start].score + this.scores[this.tokens_to_ids.get(piece) ?? this.unk_token_id!]);
        const end = start + [...piece].length;
        if (!best[end] || score > best[end].score) best[end] = { score, start, piece };
      }
    });
    const pieces = [];
    for (let end = characters.length; end > 0; end = best[end].start) pieces.push(best[end].piece);
    return pieces.reverse();
  }
}

/** The numbers are the fields of `sentencepiece_model.proto`. */
function readSentencePiece(file: Uint8Array) {
  const model = { pieces: [] as string[], scores: [] as number[], rules: readRules(new Uint8Array(4)) };
  const reader = new PbfReader(file);
  const readPiece = (field: number) => {
    if (field === 1) model.pieces.push(reader.readString());
    if (field === 2) model.scores[model.pieces.length - 1] = reader.readFloat();
  };
  const readNormalizer = (field: number) => {
    if (field === 2) model.rules = readRules(reader.readBytes());
  };
  reader.readFields((field) => {
    if (field === 1) reader.readMessage(readPiece, null);
    if (field === 3) reader.readMessage(readNormalizer, null);
  }, null);
  return { ...model, scores: model.pieces.map((_, id) => model.scores[id] ?? 0) };
}

/** What the longest rule makes of the characters from `start`, and how many of them it takes. */
type Rules = (characters: string[], start: number) => [string, number];

/** The table holds its own size, a double-array trie over UTF-8, and the replacements, each ended by a zero. */
function readRules(table: Uint8Array): Rules {
  const size = new DataView(table.buffer, table.byteOffset).getUint32(0, true);
  const units = new Uint32Array(table.slice(4, 4 + size).buffer);
  const replacements = table.subarray(4 + size);
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];
  const children = (node: number) => node ^ ((units[node] >>> 10) << ((units[node] & 0x200) >>> 6));
  return (characters, start) => {
    let found: [string, number] = [characters[start], 1];
    let node = 0;
    for (let end = start; end < characters.length; end++) {
      for (const byte of encoder.encode(characters[end])) {
        node = children(node) ^ byte;
        if (!byte || (units[node] & 0x800000ff) !== byte) return found;
      }
      if (units[node] & 0x100) {
        const first = units[children(node)] & 0x7fffffff;
        found = [decoder.decode(replacements.subarray(first, replacements.indexOf(0, first))), end + 1 - start];
      }
    }
    return found;
  };
}

/** Each word gets one space mark before it. `origins` has the place in the text of each character, and of the end. */
function normalize(characters: string[], rules: Rules): { normalized: string; origins: number[] } {
  const normalized = [SPACE];
  const origins = [0];
  for (let at = 0; at < characters.length; ) {
    const [replacement, count] = rules(characters, at);
    if (replacement === " " && origins[0] === at && normalized.length === 1) origins[0] += count;
    for (const character of normalized.at(-1) === SPACE ? replacement.replace(/^ +/, "") : replacement) {
      normalized.push(character === " " ? SPACE : character);
      origins.push(at);
    }
    at += count;
  }
  origins.push(characters.length);
  while (normalized.at(-1) === SPACE) normalized.pop();
  return { normalized: normalized.join(""), origins };
}
