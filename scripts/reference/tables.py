"""Writes test/fixtures/tables with pandas and datasets. test/data/tools.test.js has the values."""

import io

import datasets
import pandas as pd
from paths import FIXTURES
from PIL import Image

OUT = FIXTURES / "tables"


def png(colour: str) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(file, "PNG")
    return file.getvalue()


def main() -> None:
    OUT.mkdir(exist_ok=True)
    frame = pd.DataFrame({"text": ["a cat", "a dog"], "price": [1.5, None]}, index=pd.Index(["p1", "p2"], name="code"))
    for orient in ("columns", "index", "split", "table", "records"):
        frame.to_json(OUT / f"{orient}.json", orient=orient)
    frame.to_parquet(OUT / "named.parquet")
    frame.rename_axis(None).to_parquet(OUT / "unnamed.parquet")
    frame.rename_axis(None).to_csv(OUT / "unnamed.csv")
    frame.set_axis(pd.RangeIndex(5, 9, 2, name="id")).to_parquet(OUT / "range.parquet")

    features = datasets.Features({"image": datasets.Image(), "text": datasets.Value("string")})
    images = [{"bytes": png("red"), "path": "red.png"}, {"bytes": png("blue"), "path": None}]
    embedded = datasets.Dataset.from_dict({"image": images, "text": ["red", "blue"]}, features=features)
    embedded.to_parquet(OUT / "embedded.parquet")
    embedded.to_csv(OUT / "embedded.csv")
    linked = datasets.Dataset.from_dict({"image": [{"bytes": None, "path": "img/a.png"}], "text": ["a"]}, features)
    linked.to_csv(OUT / "linked.csv")
    linked.to_json(OUT / "linked.jsonl")


if __name__ == "__main__":
    main()
