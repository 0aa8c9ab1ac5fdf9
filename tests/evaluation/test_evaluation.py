"""Tasks, the resumable runner, experiments and the harness class, on a tiny model."""

import json
import re

import pytest
import torch
from tiny import oracle_logits

import mutjax
from mutjax import MutjaxError
from mutjax.data.benchmarks import training_rows
from mutjax.evaluation.answers import final_number
from mutjax.evaluation.gold import read_gold
from mutjax.evaluation.runner import Evaluation
from mutjax.evaluation.tasks import TASKS

SIZES = {"gsm8k": 1319, "svamp": 1000, "mawps": 238, "aqua": 254, "gsm_hard": 1319, "gsm8k_steps": 4282}


@pytest.fixture(scope="module")
def lm(tiny_folder):
    return mutjax.load(tiny_folder, mutation=None)


@pytest.mark.parametrize("name", SIZES)
def test_every_published_target_is_read(name, data_dir):
    items = list(TASKS[name].items(data_dir))
    assert len(items) == SIZES[name]
    assert all(
        item.target in "ABCDE"
        if name == "aqua"
        else read_gold(item.target).number == final_number(item.target)
        for item in items
    )


def test_no_test_problem_is_in_a_training_mix(data_dir):
    def gist(question):
        return re.sub(r"[^a-z0-9]", "", question.partition("\nOptions:")[0].lower())

    trained = {
        gist(row.fields["question"])
        for name in ("gsm8k", "mawps", "aqua")
        for row in training_rows(name, data_dir)
    }
    for name in ("gsm8k", "svamp", "mawps", "aqua", "gsm_hard"):
        assert not trained & {gist(item.question) for item in TASKS[name].items(data_dir)}, name


def test_an_evaluation_resumes_and_refuses_another_runs_folder(lm, tmp_path):
    def run(limit=10):
        evaluation = Evaluation.of("arithmetic", limit=limit, max_new_tokens=30)
        return evaluation.run(lm, tmp_path, model_name="tiny", with_text_calculator=True, batch_size=2)

    summary, samples = run(), (tmp_path / "samples.jsonl").read_text()
    assert summary["n"] == sum(part["n"] for part in summary["by"]["digits"].values()) == 10
    assert all(
        sample["reply"].startswith(f" {sample['target']}") for sample in map(json.loads, samples.splitlines())
    )
    (tmp_path / "samples.jsonl").write_text(samples[: len(samples) // 2])
    assert run() == summary == json.loads((tmp_path / "summary.json").read_text())
    assert (tmp_path / "samples.jsonl").read_text() == samples
    with pytest.raises(MutjaxError, match="other problems"):
        run(limit=11)


def test_each_batch_is_saved_and_old_verdicts_are_renewed(lm, tmp_path, monkeypatch):
    evaluation, saved = Evaluation.of("arithmetic", limit=6, max_new_tokens=30), []
    file, resume = tmp_path / "samples.jsonl", type(lm).resume

    def watched(*arguments, **options):
        saved.append(file.read_text().count("\n"))
        return resume(*arguments, **options)

    monkeypatch.setattr(type(lm), "resume", watched)
    options = {"model_name": "tiny", "with_text_calculator": True, "batch_size": 2}
    summary, samples = evaluation.run(lm, tmp_path, **options), file.read_text()
    assert saved == [0, 2, 4]
    file.write_text(re.sub(r'"correct": \w+', '"correct": null', samples))
    assert (evaluation.run(lm, tmp_path, **options), file.read_text(), saved) == (summary, samples, [0, 2, 4])


def test_a_users_file_is_scored_with_its_shares(lm, tmp_path):
    (path := tmp_path / "mine.csv").write_text(
        "\ufeffQuiz\r\nQuestion;Answer\r\nOne?;1,000\r\n\r\nTwo?;$2.50\r\n"
    )
    summary = Evaluation.of(str(path), max_new_tokens=1).run(lm, tmp_path / "out", model_name="tiny")
    assert [summary[key] for key in ("n", "accuracy", "truncated", "prompt_format")] == [2, 0, 1, "chat"]
    for content, message in [
        ("question;answer\nOne?;2,5", "decimal comma"),
        ("question;answer\nOne?;1 234.5", "between thousands"),
        ("question;answer\nOne?;(3)", "for a minus"),
        ("question;answer\nOne?;3-", "for a minus"),
        ("question;answer\nOne?;#DIV/0!", "formula's error"),
        ("question;answer\nOne?;few", "line 2: the answer 'few' isn't plainly one number"),
        ("question;answer\nOne?;", "line 2 needs"),
    ]:
        path.write_text(content)
        with pytest.raises(MutjaxError, match=message):
            Evaluation.of(str(path))
    with pytest.raises(MutjaxError, match="already holds other files"):
        Evaluation.of("arithmetic").run(lm, tmp_path, model_name="tiny")


def test_perplexity_matches_transformers(lm, tiny_folder, data_dir, tmp_path):
    summary = Evaluation.of("wikitext", limit=1, data_dir=data_dir).run(lm, tmp_path, model_name="tiny")
    ids = lm.tokenizer.encode((data_dir / "wikitext2/wiki.test.raw").read_text()[:600])[:512]
    loss = torch.nn.functional.cross_entropy(
        torch.tensor(oracle_logits(tiny_folder, [ids])[0, :-1]), torch.tensor(ids[1:])
    )
    assert summary["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-4)


def test_skipping_a_sample_leaves_fresh_problems():
    def questions(**sample):
        return {item.question for item in Evaluation.of("chains", **sample).items}

    assert questions(limit=30) - questions(limit=10) == questions(skip=10, limit=20)
    with pytest.raises(MutjaxError, match="only 480 problems"):
        questions(skip=480)
