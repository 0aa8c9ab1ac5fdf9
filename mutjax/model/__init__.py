"""Llama 3 in Flax NNX."""

from mutjax.model.cache import Cache
from mutjax.model.config import LlamaConfig
from mutjax.model.layers import WeightSource, WeightSpec, random_weights
from mutjax.model.llama import Llama

__all__ = ["Cache", "Llama", "LlamaConfig", "WeightSource", "WeightSpec", "random_weights"]
