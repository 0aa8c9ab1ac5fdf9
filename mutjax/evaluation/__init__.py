"""Measuring what a model gets right."""
