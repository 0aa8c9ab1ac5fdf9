"""Llama 3 in Flax NNX."""

from mutjax.model.cache import Cache
from mutjax.model.config import LlamaConfig
from mutjax.model.layers import Adapter, WeightSource, WeightSpec, random_weights
from mutjax.model.llama import Llama, weight_specs
from mutjax.model.sharding import make_mesh

__all__ = [
    "Adapter",
    "Cache",
    "Llama",
    "LlamaConfig",
    "WeightSource",
    "WeightSpec",
    "make_mesh",
    "random_weights",
    "weight_specs",
]
