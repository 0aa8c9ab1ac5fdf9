"""Fitting a calculator to a frozen model. No gradient joins its reader and writer, so each fits alone."""
