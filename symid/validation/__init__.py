"""Re-simulate equations from recorded frames, and judge whether the forecasts follow the record."""

from symid.validation.result import Validation
from symid.validation.validating import validate

__all__ = ["Validation", "validate"]
