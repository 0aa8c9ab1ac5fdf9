"""Makes an untrained small Llama with Llama 3's digit groups, and text to train it on.

    python scripts/small_llama3.py DATA_DIR FOLDER

Its vocabulary is Llama 3's commonest tokens and all 1,110 digit groups. Needs the `test` extra.
docs/calculator.md gives the commands that train it and fit its calculator.
"""

import base64
import itertools
import json
import tempfile
from pathlib import Path
from random import Random

import torch
import transformers
import typer
from tokenizers import processors
from transformers.convert_slow_tokenizer import TikTokenConverter

from mutjax.calculator.fitting import mix

BOS, EOS = "<|begin_of_text|>", "<|eot_id|>"
HEADER = "<|start_header_id|>{}<|end_header_id|>\n\n"
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    + HEADER.format("{{ message.role }}")
    + "{{ message.content }}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}"
    + HEADER.format("assistant")
    + "{% endif %}"
)


def llama3_tokenizer(ranks_file: Path, commonest: int = 128_000) -> transformers.PreTrainedTokenizerFast:
    tokens = [line.split()[0] for line in ranks_file.read_text().splitlines()]
    kept = [
        token for rank, token in enumerate(tokens) if rank < commonest or base64.b64decode(token).isdigit()
    ]
    special = [BOS, EOS, "<|start_header_id|>", "<|end_header_id|>"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "ranks")).write_text(
            "".join(f"{token} {rank}\n" for rank, token in enumerate(kept))
        )
        # The converter's default pattern is Llama 3's.
        tokenizer = TikTokenConverter(str(path), extra_special_tokens=special).converted()
    tokenizer.post_processor = processors.TemplateProcessing(f"{BOS} $A", special_tokens=[(BOS, len(kept))])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS, chat_template=CHAT_TEMPLATE
    )


def main(data_dir: Path, folder: Path) -> None:
    tokenizer = llama3_tokenizer(data_dir / "llama3/tokenizer.model", commonest=4000)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=192,
        intermediate_size=768,
        num_hidden_layers=3,
        num_attention_heads=6,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    rng = Random(0)
    texts = [*mix.public_text(rng, "gsm8k", data_dir), *itertools.islice(mix.solved_problems(rng, 6), 10_000)]
    (folder / "text.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


if __name__ == "__main__":
    typer.run(main)
