"""Scores the replies of `mutjax eval --task gsm8k` with lm-evaluation-harness's own filters and metric.

    python scripts/compare_harness.py OUTPUT/samples.jsonl ...

Prints each reply on which `flexible-extract` and mutjax disagree, then the counts of right answers.
"""

import json
import sys
from collections import Counter
from importlib.resources import files
from pathlib import Path

import yaml
from lm_eval.api.metrics import exact_match_hf_evaluate
from lm_eval.filters.extraction import RegexFilter

TASK = yaml.safe_load((files("lm_eval") / "tasks/gsm8k/gsm8k.yaml").read_text())


def harness_verdicts(reply: str, target: str) -> dict[str, tuple[str, bool]]:
    """For each filter: what it extracts, and whether that counts as right."""
    (metric,), verdicts = TASK["metric_list"], {}
    options = {name: metric[name] for name in ("ignore_case", "ignore_punctuation", "regexes_to_ignore")}
    for pipeline in TASK["filter_list"]:
        settings = {name: value for name, value in pipeline["filter"][0].items() if name != "function"}
        ((extracted,),) = RegexFilter(**settings).apply([[reply]], [{}])
        score = exact_match_hf_evaluate([extracted], [target], **options)["exact_match"]
        verdicts[pipeline["name"]] = extracted, bool(score)
    return verdicts


def main(paths: list[str]) -> None:
    counts = Counter[str]()
    for sample in (json.loads(line) for path in paths for line in Path(path).read_text().splitlines()):
        verdicts = harness_verdicts(sample["reply"], sample["target"])
        counts.update(
            {"n": 1, "mutjax": sample["correct"]} | {name: right for name, (_, right) in verdicts.items()}
        )
        extracted, right = verdicts["flexible-extract"]
        if right != sample["correct"]:
            found = {"target": sample["target"], "mutjax": sample["predicted"], "harness": extracted}
            print(json.dumps(found | {"reply_end": sample["reply"][-120:]}))
    print(json.dumps({name: int(count) for name, count in counts.items()}))


if __name__ == "__main__":
    main(sys.argv[1:])
