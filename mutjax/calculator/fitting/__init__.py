"""Fitting a calculator to a frozen model. Its reader, senses and writer each fit alone."""
