"""Where the fixtures lie, and how their JSON is written."""

import json
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "test" / "fixtures"
IMAGES = FIXTURES / "images"
MODELS = FIXTURES / "models"
REFERENCE = FIXTURES / "reference"


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    separators = (",", ":") if indent is None else None
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    path.write_text(text + "\n", encoding="utf-8")
