"""Experiments on a tiny model, and the recipes of the real ones."""

import json

import pytest

from mutjax import MutjaxError
from mutjax.evaluation.report import Results, sections
from mutjax.training.config_files import load_config
from mutjax.workflows.experiment import ExperimentConfig, jobs, run, run_experiment
from mutjax.workflows.experiment.cells import cells_of, results_of, take_over
from mutjax.workflows.experiment.config import Arm


@pytest.fixture(scope="module")
def recipe(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    (data := folder / "sums.jsonl").write_text('{"question": "1 + 1?", "answer": "2"}\n' * 8)
    (file := folder / "experiment.yaml").write_text(f"""
        title: <b>Tiny</b>
        model: {tiny_folder}
        output: {folder / "out"}
        seeds: [0, 1]
        training:
          data: {{path: {data}, validation: {data}, length: 64}}
          train: {{steps: 2, batch_size: 1}}
        tasks:
          arithmetic: {{limit: 2, max_new_tokens: 30}}
          chains: {{limit: 2, shots: 0, max_new_tokens: 2}}
        arms:
          base:
          tuned: {{training: shared, twin: base, tasks: [arithmetic]}}
          tuned-text: {{calculator: text, twin: tuned, tasks: [arithmetic]}}
    """)
    return lambda *settings: load_config(ExperimentConfig, [str(file), *settings])


@pytest.fixture(scope="module")
def output(recipe):
    return run_experiment(recipe()).parent


def test_an_experiment_trains_scores_and_reports(recipe, output):
    page = (output / "report.md").read_text()
    rows = {line.split(" | ")[0][2:]: line for line in reversed(page.splitlines()) if line.startswith("| ")}
    assert "±" not in rows["base"] and "†" in rows["base"] and "±" in rows["tuned"]
    assert "| tuned-text | tuned | arithmetic | +" in page
    assert "<b>" not in page.replace("\\<", "")
    assert len(list(output.glob("cells/*/*/*/samples.jsonl"))) == 6
    assert len(list(output.glob("*.png"))) == 2
    with pytest.raises(MutjaxError, match="already holds other files"):
        run_experiment(recipe(f"output={output.parent}"))


def test_the_report_says_how_much_each_arm_trained(output):
    steps = list(map(json.loads, (output / "runs/tuned/seed0/metrics.jsonl").read_text().splitlines()))[1:]
    assert all(0 < step["targets"] < step["tokens"] for step in steps)
    assert (
        f"| tuned | 2 | 2 | {sum(step['targets'] for step in steps)} | " in (output / "report.md").read_text()
    )


def test_another_machine_goes_on_from_the_summaries_alone(recipe, output, tmp_path, monkeypatch):
    summaries = output / "summaries.json"
    monkeypatch.setattr(run, "train", None)
    config = recipe(f"output={tmp_path}", f"finished={summaries}", "tasks.chains.limit=1")
    for _ in range(2):
        run_experiment(config)
    assert [file.parent.name for file in tmp_path.glob("cells/*/*/*/samples.jsonl")] == ["chains"]
    ours, theirs = (
        json.loads((folder / "summaries.json").read_text())["cells"] for folder in (tmp_path, output)
    )
    assert [cells["base"].pop("chains")[0]["n"] for cells in (ours, theirs)] == [1, 2]
    assert ours == theirs
    with pytest.raises(MutjaxError, match="isn't the summaries"):
        run_experiment(recipe(f"output={tmp_path}", f"finished={output / 'missing.json'}"))


def test_cells_on_one_trainings_weights_are_taken_over_together(recipe, output, tmp_path):
    summaries = json.loads((output / "summaries.json").read_text())
    summaries["cells"]["tuned-text"]["arithmetic"].pop()
    (file := tmp_path / "partial.json").write_text(json.dumps(summaries))
    assert take_over(recipe(f"output={tmp_path}"), file) == 5
    assert not list(tmp_path.glob("cells/*/seed1"))


def test_a_task_in_parts_grows_part_by_part_and_sums_as_a_whole(recipe, tmp_path):
    def summary(folder, *settings):
        config = recipe(f"output={tmp_path / folder}", "tasks.arithmetic.limit=12", *settings)
        arms, tasks = {"text": Arm(calculator="text")}, {"arithmetic": config.tasks["arithmetic"]}
        run_experiment(config := config.model_copy(update={"arms": arms, "tasks": tasks}))
        return results_of(config).of("arithmetic")["text"][0]

    in_parts = "tasks.arithmetic.part_size=5"
    assert summary("begun", in_parts, "tasks.arithmetic.limit=5")["n"] == 5
    grown, whole = summary("grown", in_parts, f"finished={tmp_path}/begun/summaries.json"), summary("whole")
    assert len(list(tmp_path.glob("grown/cells/*/*/*/samples.jsonl"))) == 2
    assert sorted(grown["outcomes"]) == sorted(whole["outcomes"])
    assert (grown["n"], grown["accuracy"]) == (12, pytest.approx(whole["accuracy"]))
    assert [(digits, one["n"]) for digits, one in grown["by"]["digits"].items()] == [
        (digits, one["n"]) for digits, one in whole["by"]["digits"].items()
    ]


def test_arms_are_reported_on_the_parts_that_all_have_finished():
    def part(number, outcomes, steps, right):
        shares = {"accuracy": outcomes.count("1") / len(outcomes), "truncated": number, "unparsed": 0}
        written = {"steps_written": steps, "step_accuracy": right}
        return {"part": number, "outcomes": outcomes, "n": len(outcomes), "by": {}, **shares, **written}

    parts = [part(0, "110", 0, None), part(1, "1", 4, 0.5), part(2, "0", 1, 0)]
    (ahead,) = Results({"ahead": {"t": parts}, "behind": {"t": parts[:2]}}, []).of("t")["ahead"]
    figures = [ahead[key] for key in ("outcomes", "accuracy", "truncated", "step_accuracy")]
    assert figures == ["1101", 0.75, 0.25, 0.5]


def test_a_cell_belongs_to_the_settings_that_decide_it(recipe):
    def changed(*settings):
        pairs = zip(cells_of(recipe()), cells_of(recipe(*settings)), strict=True)
        return {f"{one.arm} {one.task}" for one, other in pairs if one.recipe != other.recipe}

    assert changed("output=elsewhere", "batch_size=3", "data_dir=data") == set()
    assert changed("training.train.lr=1") == {"tuned training", "tuned arithmetic", "tuned-text arithmetic"}
    assert changed("tasks.chains.skip=2") == {"base chains"}


def test_unfinished_arms_are_compared_on_the_seeds_that_both_have(output, tmp_path):
    cells = json.loads((output / "summaries.json").read_text())["cells"]
    for summary, outcomes in zip(cells["tuned"]["arithmetic"], ["01", "00"], strict=True):
        summary["outcomes"] = outcomes
    cells["tuned-text"]["arithmetic"] = [cells["tuned-text"]["arithmetic"][0] | {"outcomes": "11"}]
    page = sections(Results(cells, [("tuned-text", "tuned")]), tmp_path / "page.md")
    assert "| tuned-text | tuned | arithmetic | +50.0 |" in page


@pytest.mark.parametrize("name", ["paper", "paper_cpu"])
def test_the_papers_arms_share_data_and_steps(name):
    config = load_config(ExperimentConfig, [name])
    plain, mutated = (jobs.training(config, arm, 3) for arm in ("fine-tuned", "elementwise"))
    assert (plain.data, plain.train, plain.seed) == (mutated.data, mutated.train, 3)
    assert config.trained_arm("fine-tuned-calculator") == "fine-tuned"
    assert {cell.seed for cell in cells_of(config) if cell.arm == "calculator"} == {0}
