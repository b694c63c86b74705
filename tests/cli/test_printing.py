from albert_tf.cli.printing import show


def confusion_lines(labels, capsys):
    counts = [[10 * (row == column) for column in labels] for row in labels]
    show({"confusion": {"labels": labels, "counts": counts}}, as_json=False)
    return capsys.readouterr().out.splitlines()[1:]


def test_a_confusion_table_of_long_labels_numbers_its_columns(capsys):
    assert confusion_lines(["neg", "pos"], capsys)[0].split() == ["neg", "pos"]
    lines = confusion_lines([f"a_long_label_{letter}" for letter in "abcdefghijklmno"], capsys)
    assert lines[0].split() == [str(number) for number in range(1, 16)]
    assert lines[2].split()[:4] == ["a_long_label_b", "(2)", "0", "10"] and max(map(len, lines)) < 100
