"""The configuration: its settings, how a file becomes them, and what makes them contradictory."""

from streameval.config.load import load, parse
from streameval.config.model import AlertRule, ModelConfig, Window
from streameval.config.settings import Config, Fields, Limits

__all__ = ["AlertRule", "Config", "Fields", "Limits", "ModelConfig", "Window", "load", "parse"]
