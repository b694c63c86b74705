"""The manual's apps, on a file that takes text."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import albert_tf
from tests.checks import ROOT

pytestmark = pytest.mark.slow
APPS = ROOT / "examples/apps"


def manual_code(heading):
    return re.search(rf"(?s)### {heading}\n.*?```\w+\n(.*?)```", (ROOT / "docs/phones.md").read_text())[1]


@pytest.fixture
def compilers():
    if not os.environ.get("APP_COMPILERS"):
        pytest.skip("APP_COMPILERS names no folder with kotlinc and dart (docs/development.md)")
    return os.environ | {"PATH": os.environ["APP_COMPILERS"] + os.pathsep + os.environ["PATH"]}


@pytest.fixture
def samples(exported):
    """Each one's text, labels, count, entities and scores; and the lines that an app should print for them all."""
    archive, calls, lines = zipfile.ZipFile(exported("tag", "tflite")), [], []
    labels = archive.read("labels.txt").decode().splitlines()
    for sample in json.loads(archive.read("samples.json")):
        text, (outputs,), count = sample["text"], sample["outputs"], len(sample["entities"])
        calls.append((text, labels, count, (outputs["entities"] + [0] * 3)[: 3 * count], outputs["scores"]))
        lines.append(str(list(text.encode()[:90].ljust(90, b"\0"))))
        for each in sample["entities"]:
            start, end = (len(text[: each[edge]].encode("utf-16-le")) // 2 for edge in ("start", "end"))
            lines.append(f"{each['text']}|{each['label']}|{start}|{end}")
    assert any(
        "🙂" in text and found[-3] > text.encode().index("🙂".encode()) for text, _, _, found, _ in calls if found
    )
    return calls, [*lines, "b", "null"]


def printed(command, env=None):
    return subprocess.run(command, env=env, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()


def test_kotlin_encodes_and_decodes_the_samples(compilers, samples, tmp_path):
    def listed(maker, values, suffix=""):
        return f"{maker}({', '.join(json.dumps(value) + suffix for value in values)})"

    code = ["fun main() {"]
    for text, labels, count, found, scores in samples[0]:
        triples = ", ".join(listed("intArrayOf", found[3 * index : 3 * index + 3]) for index in range(count))
        given = f"{listed('listOf', labels)}, {count}, arrayOf({triples}), {listed('floatArrayOf', scores, 'f')}"
        code.append(f"textInput({json.dumps(text)}, 90).let {{ println(List(90) {{ _ -> it.get().toUByte() }}) }}")
        code.append(f"for (e in entities({json.dumps(text)}, {given}))")
        code.append('println("${e.text}|${e.label}|${e.start}|${e.end}")')
    code.append("for (least in listOf(0.5f, 0.9f))")
    code.append('println(bestLabel(listOf("a", "b"), floatArrayOf(0.1f, 0.8f), least)?.first) }')
    (tmp_path / "Main.kt").write_text("\n".join(code))
    printed(
        ["kotlinc", APPS / "Text.kt", tmp_path / "Main.kt", "-include-runtime", "-d", tmp_path / "a.jar"], compilers
    )
    assert printed(["java", "-Dstdout.encoding=UTF-8", "-jar", tmp_path / "a.jar"], compilers) == samples[1]


def test_dart_encodes_and_decodes_the_samples(compilers, samples, tmp_path):
    code = [f"import '{(APPS / 'text.dart').as_uri()}';", "void main() {"]
    for call in samples[0]:
        code.append(f"print(textInput({json.dumps(call[0])}, 90));")
        code.append(f"for (final e in entities({json.dumps(call)[1:-1]}))")
        code.append("print('${e.text}|${e.label}|${e.start}|${e.end}');")
    code.append("for (final least in [0.5, 0.9]) print(bestLabel(['a', 'b'], [0.1, 0.8], least)?.$1); }")
    (tmp_path / "main.dart").write_text("\n".join(code))
    assert printed(["dart", tmp_path / "main.dart"], compilers) == samples[1]


def test_the_python_lines_print_what_predict_finds(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported("tag", "tflite"), "ner.tflite")
    found = albert_tf.load("ner.tflite").predict("🙂 Anna flew to Zürich.")["entities"]
    expected = [f"{each['text']} {each['label']} {each['start']} {each['end']}" for each in found]
    assert expected and printed([sys.executable, "-c", manual_code("Python")]) == expected


def test_the_python_lines_find_zurich_after_an_emoji(large_checkpoints, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    albert_tf.export_model("dslim/bert-base-NER", "ner.tflite")
    assert printed([sys.executable, "-c", manual_code("Python")]) == ["Anna PER 2 6", "Zürich LOC 15 21"]
