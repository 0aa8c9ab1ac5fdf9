"""A Llama's shape, read from Hugging Face's `config.json`."""

from dataclasses import MISSING, dataclass, fields
from typing import Any

from mutjax.errors import MutjaxError


@dataclass(frozen=True)
class RopeScaling:
    """Llama 3.1's stretching of the slow rotary frequencies."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@dataclass(frozen=True)
class LlamaConfig:
    """Fields keep Hugging Face's names and defaults."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    rope_scaling: RopeScaling | None = None
    tie_word_embeddings: bool = False

    @classmethod
    def from_hf(cls, config: dict[str, Any]) -> "LlamaConfig":
        """Read the `config.json` of transformers 4 or 5."""
        _require_plain_llama(config)
        given = {key: value for key, value in config.items() if value is not None}
        if heads := given.get("num_attention_heads"):
            given.setdefault("num_key_value_heads", heads)
            given.setdefault("head_dim", given.get("hidden_size", 0) // heads)
        rope = given.get("rope_scaling") or given.get("rope_parameters") or {}
        if "rope_theta" in rope:
            given["rope_theta"] = rope["rope_theta"]
        given["rope_scaling"] = _rope_scaling(rope)
        return cls(**_fields_of(cls, given))


def _require_plain_llama(config: dict[str, Any]) -> None:
    if (kind := config.get("model_type")) != "llama":
        raise MutjaxError(f"this model's type is {kind!r}; mutjax runs only Llama models (LlamaForCausalLM)")
    plain = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "quantization_config": None}
    for key, expected in plain.items():
        if config.get(key, expected) != expected:
            raise MutjaxError(f"config.json sets {key}={config[key]!r}; use a model with {key}={expected!r}")


def _rope_scaling(rope: dict[str, Any]) -> RopeScaling | None:
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return None
    if kind != "llama3":
        raise MutjaxError(f"RoPE scaling {kind!r} isn't supported; use a model with 'llama3' scaling or none")
    return RopeScaling(**_fields_of(RopeScaling, rope))


def _fields_of(cls: type, given: dict[str, Any]) -> dict[str, Any]:
    for field in fields(cls):
        if field.name not in given and field.default is MISSING:
            raise MutjaxError(f"config.json lacks {field.name}; restore the model's original file")
    return {field.name: given[field.name] for field in fields(cls) if field.name in given}
