"""Fitting a calculator's two projections to a frozen model. No gradient joins them, so each is fitted alone."""
