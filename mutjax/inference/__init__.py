"""Generating text, and seeing what the calculator did."""

from mutjax.inference.language_model import DEFAULT_MODEL, LanguageModel, load
from mutjax.inference.replies import Generation
from mutjax.inference.trace import Calculation, TokenTrace

__all__ = ["DEFAULT_MODEL", "Calculation", "Generation", "LanguageModel", "TokenTrace", "load"]
