// Runs a file from `albert-tf export` on typed text. The vocabulary and labels are inside the file.
import { FilesetResolver, TextClassifier, TextEmbedder } from "./node_modules/@mediapipe/tasks-text/text_bundle.mjs";

const [task, model, text, status, scores, vector] = ["task", "model", "text", "status", "scores", "vector"].map(
  (id) => document.getElementById(id),
);
let runner;

async function open() {
  if (!model.files.length) return;
  text.disabled = true;
  status.textContent = "Loading…";
  scores.replaceChildren();
  vector.replaceChildren();
  runner?.close();
  runner = undefined;
  try {
    const runtime = await FilesetResolver.forTextTasks("node_modules/@mediapipe/tasks-text/wasm");
    const modelAssetBuffer = new Uint8Array(await model.files[0].arrayBuffer());
    const kind = task.value === "embed" ? TextEmbedder : TextClassifier;
    runner = await kind.createFromOptions(runtime, { baseOptions: { modelAssetBuffer } });
    text.disabled = false;
    answer();
  } catch (error) {
    status.textContent = `This file cannot be loaded: ${error.message}`;
  }
}

function answer() {
  const began = performance.now();
  if (runner instanceof TextEmbedder) {
    vector.textContent = JSON.stringify([...runner.embed(text.value).embeddings[0].floatEmbedding]);
  } else {
    scores.replaceChildren(...runner.classify(text.value).classifications[0].categories.map(line));
  }
  status.textContent = `“${text.value}” took ${(performance.now() - began).toFixed(1)} ms`;
}

function line({ categoryName, score }) {
  const item = document.createElement("li");
  const meter = Object.assign(document.createElement("meter"), { value: score, title: categoryName });
  item.append(meter, ` ${(100 * score).toFixed(1)}% ${categoryName}`);
  return item;
}

model.addEventListener("change", open);
task.addEventListener("change", open);
text.addEventListener("input", answer);
