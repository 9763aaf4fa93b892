import pytest

from streameval import Evaluator
from streameval.config import load
from streameval.errors import StreamevalError


def loaded(folder, main="", **teams):
    (folder / "teams").mkdir(exist_ok=True)
    for name, text in teams.items():
        (folder / f"teams/{name}.yaml").write_text(text)
    (folder / "config.yaml").write_text(f"include: teams/*.yaml\n{main}")
    return load(folder / "config.yaml")


def test_a_team_s_models_take_the_defaults_and_their_paths_start_at_its_file(tmp_path):
    evaluator = Evaluator()
    evaluator.update_many([0] * 99 + [1, 0] + [1] * 99, range(200))
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams/a.json").write_bytes(evaluator.reference())
    cards = "models: {cards-a: {reference: a.json}, 'cards-*': {threshold: 0.3}}"
    config = loaded(tmp_path, "defaults: {beta: 2}", cards=cards, empty="")
    model = config.model("cards-a")
    assert (model.beta, model.threshold, bool(model.reference)) == (2, 0.3, True)


@pytest.mark.parametrize(
    ("teams", "problem"),
    [
        ({}, "no file fits"),
        ({"a": "tokens: []"}, r"a\.yaml: 'tokens' is no key here"),
        ({"a": "models: {m: {}}", "b": "models: {m: {}}"}, r"b\.yaml: models\.m: another file"),
        ({"a": "models: {m: {treshold: 1}}"}, r"a\.yaml: models\.m\.treshold: unknown key"),
        ({"a": "models: ["}, r"a\.yaml, line 1"),
    ],
)
def test_a_fault_is_told_with_the_team_s_file(teams, problem, tmp_path):
    with pytest.raises(StreamevalError, match=problem):
        loaded(tmp_path, **teams)
