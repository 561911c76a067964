"""Writes the reference values for the detection metrics, with scikit-learn and SciPy."""

import json
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn import metrics

OUT = Path(__file__).resolve().parents[2] / "test" / "fixtures" / "reference" / "detection.json"


def curve(seed: int, decimals: int) -> dict[str, object]:
    """Few decimals give many ties."""
    random = np.random.default_rng(seed)
    clean, patched = random.normal(0, 1, 31).round(decimals), random.normal(1.2, 1, 23).round(decimals)
    truth, scores = [0] * len(clean) + [1] * len(patched), np.concatenate([clean, patched])
    wrong, found, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    best = int(np.argmax(found - wrong))
    return {
        "clean": clean.tolist(),
        "patched": patched.tolist(),
        "falsePositiveRates": wrong.tolist(),
        "detectionRates": found.tolist(),
        "auc": metrics.roc_auc_score(truth, scores),
        "youden": [wrong[best], found[best]],
    }


def share(count: int, total: int) -> dict[str, object]:
    exact = stats.binomtest(count, total).proportion_ci(method="exact")
    order = stats.beta(count + 1, total - count).interval(0.95) if count < total else None
    return {"count": count, "total": total, "exact": list(exact), "order": order}


def main() -> None:
    shares = [(0, 1), (1, 1), (0, 300), (2, 300), (100, 200), (199, 200), (61, 61), (1000, 100000)]
    values = {"curves": [curve(0, 3), curve(1, 1), curve(2, 0)], "shares": [share(*each) for each in shares]}
    OUT.write_text(json.dumps(values) + "\n")


if __name__ == "__main__":
    main()
