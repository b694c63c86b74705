import pytest

from tests import toy
from tests.checks import written


@pytest.mark.slow
def test_the_text_column_of_the_training_file_is_not_asked_of_plain_lines(cli, trained, tmp_path):
    table = toy.write_task("classify", tmp_path, 40, seed=3).read_text().partition("\n")[2]
    train = written(tmp_path / "a.csv", "letter,label\n" + table)
    lines = [f"At dawn, {name} saw a lovely soup." for name in toy.NAMES]
    files = [
        "--train",
        train,
        "--unlabelled",
        written(tmp_path / "more.txt", "\n".join(lines)),
        "--out",
        tmp_path / "run",
    ]
    cli("compress", trained("classify"), *files, "--text-column", "letter", "--variations", 0, "--max-minutes", 1e-6)
    scores = cli("evaluate", tmp_path / "run", "--data", written(train, [{"text": x, "label": "pos"} for x in lines]))
    assert scores[0]["trained_on"] == len(lines)
