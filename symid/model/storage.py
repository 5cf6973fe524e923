"""Models on disk: reading and writing the JSON, and the migration of older formats."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symid.data.writing import atomic_path
from symid.errors import InputError
from symid.model.schema import FORMAT

# A model with hundreds of sampled curves takes a few megabytes.
MAX_FILE_BYTES = 50_000_000


def _from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Migrate format 1 to 2. What it did not store stays unknown, above all the covariance."""
    new = {"grid": {}, **old, "format": 2}
    new |= {"covariance": None, "wrapping": old.get("periodic"), "units": {}, "controls": []}
    if isinstance(equations := old.get("equations"), list):
        unknown: Any = {"conservation_form": None} | {
            key: [] for key in ("symbols", "bounds", "probabilities")
        }
        new["equations"] = [
            {"checksum": None, **e, **unknown} if isinstance(e, dict) else e for e in equations
        ]
    return new


_MIGRATIONS = {1: _from_format_1}


def migrate(plain: Any) -> Mapping[str, Any]:
    """Bring a saved model of any released format to the present one, without checking its contents."""
    if not isinstance(plain, Mapping) or type(plain.get("format")) is not int:
        raise InputError(
            "This is not a symid model: it has no format number. Give a file written by --save or Model.save."
        )
    while plain["format"] in _MIGRATIONS:
        plain = _MIGRATIONS[plain["format"]](plain)
    if plain["format"] != FORMAT:
        raise InputError(
            f"The model has format {plain['format']}, but this symid reads 1 to {FORMAT}. Upgrade symid."
        )
    return plain


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than any model ({MAX_FILE_BYTES // 10**6} MB). Give the model's JSON file."
            )
        return json.loads(Path(path).read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is not whole JSON, so it is not a model or was cut short. Save the model again."
        ) from None


def write_json(plain: dict[str, Any], path: str | os.PathLike[str]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(plain, indent=1, allow_nan=False) + "\n", encoding="utf-8")
