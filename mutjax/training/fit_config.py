"""Settings for fitting a calculator to a frozen model."""

from mutjax.training.config_files import Section


class FitConfig(Section):
    pass
