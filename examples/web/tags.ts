// The most probable valid sequence of tags, for a file that takes ids.

const LEAST_SCORE = 1e-30;

/** A tag with no prefix is its own type; O has none. */
export function tagParts(tag: string): { prefix: string; label: string } {
  const [, prefix = "I", label = tag === "O" ? "" : tag] = tag.match(/^([BILUESM])-(.+)$/i) ?? [];
  return { prefix, label };
}

/** Whether a tag (the column) may come after another (the row) or, in the last row, first. */
export function validSteps(tags: string[], card: { iob2?: boolean; apart?: string[] }, kinds?: string[]): boolean[][] {
  const mayFollow = (before: string, tag: string) => {
    const { label } = tagParts(tag);
    if (label && kinds && !kinds.includes(label)) return false;
    const own = [`B-${label}`, `I-${label}`];
    if (!card.iob2 || !own.every((each) => tags.includes(each))) return true;
    return tag === own[1] ? own.includes(before) : !(own.includes(before) && card.apart?.includes(label));
  };
  return [...tags, ""].map((before) => tags.map((tag) => mayFollow(before, tag)));
}

/** Viterbi's search, over the probabilities of each word's tags. Of equals, the earlier tag wins. */
export function bestTags(words: number[][], valid: boolean[][]): number[] {
  const argmax = (values: number[]) => values.indexOf(Math.max(...values));
  let totals: number[] = valid.map((_, tag) => (tag === valid.length - 1 ? 0 : -Infinity));
  const cameFrom = words.map((scores) => {
    const ways = scores.map((_, tag) => totals.map((total, before) => (valid[before][tag] ? total : -Infinity)));
    totals = [...ways.map((each, tag) => Math.max(...each) + Math.log(Math.max(scores[tag], LEAST_SCORE))), -Infinity];
    return ways.map(argmax);
  });
  const tags = [argmax(totals)];
  for (const origins of cameFrom.toReversed()) tags.push(origins[tags.at(-1)!]);
  return tags.slice(0, -1).reverse();
}
