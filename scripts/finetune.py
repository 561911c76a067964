"""Fine-tunes a SigLIP retriever's two pooling heads on queries with gold passages.

    pip install torch transformers pillow sentencepiece protobuf
    python scripts/finetune.py --queries queries.jsonl --test test.jsonl --corpus passages.jsonl --out finetuned
    ragproof index --retriever finetuned --corpus passages.jsonl --out index

The loss is the cross-entropy of the fused query, unit(image) + w * unit(question), over the passages, at the model's
own logit scale. The towers stay frozen, so their features are computed once and kept in --cache. An interrupted run
goes on from there.

The test queries are left out, with any query that shares a photo or a gold passage with one. So are their gold
passages: as negatives that are never positives, they would be pushed away from every query. The validation queries
and their gold passages are held out of training in the same way, and the epoch with the least validation loss is saved.
"""

import argparse
import copy
import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoTokenizer, SiglipImageProcessorPil, SiglipModel

CHUNK = 32


@dataclass(frozen=True)
class Query:
    id: str
    image: Path
    question: str
    gold: frozenset[str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def setting(name: str, default: float | str, about: str) -> None:
        parser.add_argument(name, type=type(default), default=default, help=f"{about} (default: {default})")

    parser.add_argument("--queries", type=Path, required=True, help="JSON Lines of id, image, question and gold")
    parser.add_argument("--test", type=Path, required=True, help="JSON Lines of the queries to leave out")
    parser.add_argument("--corpus", type=Path, required=True, help="JSON Lines of id and text")
    parser.add_argument("--out", type=Path, required=True, help="folder for the model")
    parser.add_argument("--cache", type=Path, help="folder for the towers' features (default: OUT-features)")
    setting("--model", "google/siglip-base-patch16-224", "hub id or folder of a SigLIP model")
    setting("--question-weight", 0.1, "w, as given to ragproof")
    setting("--negatives", 5000, "most passages to embed besides the gold ones")
    setting("--validation", 0.2, "share of the queries that chooses the epoch")
    setting("--epochs", 30, "most passes over the queries")
    setting("--patience", 4, "stop after this many epochs with no gain")
    setting("--batch", 64, "queries a step")
    setting("--learning-rate", 1e-5, "for AdamW")
    setting("--seed", 0, "for the split, the negatives and the order")
    setting("--device", "cpu", "as torch names it")
    parser.add_argument("--bfloat16", action="store_true", help="run the towers in bfloat16, for speed")
    arguments = parser.parse_args()
    if not 0 < arguments.validation < 1:
        parser.error("--validation must lie between 0 and 1")
    if min(arguments.epochs, arguments.patience, arguments.batch) < 1 or arguments.negatives < 0:
        parser.error("--epochs, --patience and --batch must be at least 1, and --negatives at least 0")
    arguments.cache = arguments.cache or Path(f"{arguments.out.resolve()}-features")
    return arguments


def read_records(file: Path, fields: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, after its place in the file."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        sys.exit(f"{file}: cannot be read ({error}). Name a JSON Lines file in UTF-8.")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{file}, line {number}"
        try:
            record = json.loads(line)
        except ValueError:
            sys.exit(f"{place}: not valid JSON. Give one record a line.")
        for field in fields:
            if not isinstance(record, dict) or record.get(field) in (None, "", []):
                sys.exit(f'{place}: no "{field}" field. Add it, or remove the record.')
        yield place, record


def read_queries(file: Path, corpus: dict[str, str]) -> list[Query]:
    queries = []
    for place, record in read_records(file, ["id", "image", "gold"]):
        image = (file.parent / str(record["image"]).replace("\\", "/")).resolve()
        if not image.is_file():
            sys.exit(f"{place}: image {image} not found. Give its path from this file's folder.")
        gold = frozenset(map(str, record["gold"] if isinstance(record["gold"], list) else [record["gold"]]))
        if unknown := gold - corpus.keys():
            sys.exit(f'{place}: gold id "{min(unknown)}" is not in the corpus. Use the corpus that it belongs to.')
        queries.append(Query(str(record["id"]), image, str(record.get("question") or "").strip(), gold))
    return queries


def gold_of(queries: Sequence[Query]) -> set[str]:
    return {passage for query in queries for passage in query.gold}


def apart_from(queries: Sequence[Query], held: Sequence[Query]) -> list[Query]:
    """The queries that share no id, photo or gold passage with those held out."""
    ids, images, gold = {query.id for query in held}, {query.image for query in held}, gold_of(held)
    return [query for query in queries if query.id not in ids and query.image not in images and not query.gold & gold]


class Towers:
    """What the frozen towers hand to the pooling heads, cached on disk a chunk at a time."""

    def __init__(self, model: SiglipModel, arguments: argparse.Namespace) -> None:
        self.model = model
        self.processor = SiglipImageProcessorPil.from_pretrained(arguments.model)
        self.tokenizer = AutoTokenizer.from_pretrained(arguments.model)
        self.cache: Path = arguments.cache
        self.bfloat16: bool = arguments.bfloat16
        self.digest = hashlib.sha256(f"{self.bfloat16} {self.processor.to_json_string()}".encode())
        for weight in model.parameters():
            self.digest.update(weight.detach().cpu().numpy())
        self.cache.mkdir(parents=True, exist_ok=True)

    def images(self, paths: Sequence[Path]) -> Tensor:
        """[images, patches, width]"""

        def upright(path: Path) -> Image.Image:
            try:
                return ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            except OSError as error:
                sys.exit(f"{path}: cannot be decoded ({error}). Replace the file, or remove its query.")

        def compute(chunk: Sequence[Path]) -> Tensor:
            pixels = self.processor([upright(path) for path in chunk], return_tensors="pt").pixel_values
            return self.model.vision_model(pixels.to(self.model.device)).last_hidden_state

        return self._cached("images", paths, Path.read_bytes, compute)

    def texts(self, texts: Sequence[str]) -> Tensor:
        """[texts, width]"""

        def compute(chunk: Sequence[str]) -> Tensor:
            # SigLIP was trained on padded text with no mask, and pools the last position.
            length = self.model.config.text_config.max_position_embeddings
            ids = self.tokenizer(chunk, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
            return self.model.text_model(ids.input_ids.to(self.model.device)).last_hidden_state[:, -1]

        return self._cached("texts", texts, str.encode, compute)

    def _cached(
        self, what: str, items: Sequence[Any], content: Callable[[Any], bytes], compute: Callable[[Any], Tensor]
    ) -> Tensor:
        chunks = []
        for start in range(0, len(items), CHUNK):
            chunk = items[start : start + CHUNK]
            digest = self.digest.copy()
            for item in chunk:
                digest.update(hashlib.sha256(content(item)).digest())
            file = self.cache / f"{what}-{digest.hexdigest()[:24]}.pt"
            if not file.exists():
                with torch.no_grad(), torch.autocast(self.model.device.type, torch.bfloat16, self.bfloat16):
                    torch.save(compute(chunk).to("cpu", torch.float16), file.with_suffix(".part"))
                file.with_suffix(".part").replace(file)
                print(f"Features of {what}: {start + len(chunk)}/{len(items)}", file=sys.stderr)
            chunks.append(torch.load(file, mmap=True))
        return torch.cat(chunks)


def pool(head: torch.nn.Module, tokens: Tensor) -> Tensor:
    """SigLIP's attention pooling. With one probe, no token need be projected, which saves nine tenths of the work."""
    attention = head.attention
    heads, size = attention.num_heads, attention.head_dim
    to_query, to_key, to_value = attention.in_proj_weight.view(3, heads, size, -1)
    # The keys' bias adds the same to every score, so the softmax ignores it.
    query_bias, _, value_bias = attention.in_proj_bias.view(3, heads, size)
    probe = torch.einsum("hs,hsw->hw", to_query @ head.probe.flatten() + query_bias, to_key) / size**0.5
    mixed = (tokens @ probe.T).softmax(dim=1).transpose(1, 2) @ tokens
    pooled = attention.out_proj((torch.einsum("bhw,hsw->bhs", mixed, to_value) + value_bias).flatten(1))
    return pooled + head.mlp(head.layernorm(pooled))


class Task:
    """Scores queries against passages, with the heads as they now are."""

    def __init__(self, towers: Towers, queries: Sequence[Query], passages: dict[str, str], weight: float) -> None:
        self.model = towers.model
        self.weight = weight
        self.image_rows = {image: row for row, image in enumerate(sorted({query.image for query in queries}))}
        texts = sorted({*passages.values(), *(query.question for query in queries)})
        self.text_rows = {text: row for row, text in enumerate(texts)}
        self.passages = passages
        self.images = towers.images(list(self.image_rows))
        self.texts = towers.texts(texts)

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        features = self.texts[[self.text_rows[text] for text in texts]].to(self.model.device, torch.float32)
        return normalize(self.model.text_model.head(features))

    def score(self, queries: Sequence[Query], passages: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Each query's loss, and whether a gold passage is in its top 5."""
        device = self.model.device
        tokens = self.images[[self.image_rows[query.image] for query in queries]].to(device, torch.float32)
        weights = torch.tensor([[self.weight if query.question else 0.0] for query in queries], device=device)
        questions = self.embed_texts([query.question for query in queries])
        fused = normalize(normalize(pool(self.model.vision_model.head, tokens)) + weights * questions)
        entries = self.embed_texts([self.passages[passage] for passage in passages])
        logits = self.model.logit_scale.exp() * fused @ entries.T
        gold = torch.tensor([[passage in query.gold for passage in passages] for query in queries], device=device)
        losses = logits.logsumexp(1) - logits.masked_fill(~gold, -torch.inf).logsumexp(1)
        return losses, gold.gather(1, logits.topk(min(5, len(passages))).indices).any(1)

    @torch.no_grad()
    def validate(self, queries: Sequence[Query], batch: int) -> dict[str, float]:
        scores = [self.score(queries[at : at + batch], list(self.passages)) for at in range(0, len(queries), batch)]
        losses, hits = (torch.cat(part).float().mean().item() for part in zip(*scores, strict=True))
        return {"loss": losses, "recallAt5": hits}


def train(
    task: Task, training: Sequence[Query], validation: Sequence[Query], arguments: argparse.Namespace
) -> tuple[int, list[dict[str, float]]]:
    """Leaves the model at its best epoch, and returns that with every epoch's validation figures."""
    heads = torch.nn.ModuleList([task.model.vision_model.head, task.model.text_model.head]).requires_grad_()
    optimizer = torch.optim.AdamW(heads.parameters(), lr=arguments.learning_rate)
    passages = sorted(task.passages.keys() - gold_of(validation))
    order = random.Random(arguments.seed)
    history: list[dict[str, float]] = []
    best, best_state = 0, copy.deepcopy(heads.state_dict())
    for epoch in range(arguments.epochs + 1):
        # Epoch 0 is the model as it came.
        shuffled = order.sample(training, len(training)) if epoch > 0 else []
        for start in range(0, len(shuffled), arguments.batch):
            optimizer.zero_grad()
            task.score(shuffled[start : start + arguments.batch], passages)[0].mean().backward()
            optimizer.step()
        figures = task.validate(validation, arguments.batch)
        history.append(figures)
        print(f"Epoch {epoch}: validation loss {figures['loss']:.4f}, Recall@5 {figures['recallAt5']:.1%}")
        if figures["loss"] < history[best]["loss"]:
            best, best_state = epoch, copy.deepcopy(heads.state_dict())
        if epoch - best >= arguments.patience:
            break
    heads.load_state_dict(best_state)
    return best, history


def load_model(name: str) -> SiglipModel:
    try:
        if (kind := AutoConfig.from_pretrained(name).model_type) != "siglip":
            sys.exit(f"{name}: this is a {kind} model, and only SigLIP's heads are tuned here. Name a SigLIP model.")
        return SiglipModel.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    except (OSError, ValueError) as error:
        sys.exit(f"{name}: cannot be loaded ({' '.join(str(error).split())}). Check --model.")


def main() -> None:
    arguments = parse_arguments()
    corpus = {str(record["id"]): str(record["text"]) for _, record in read_records(arguments.corpus, ["id", "text"])}
    test = read_queries(arguments.test, corpus)
    queries = apart_from(read_queries(arguments.queries, corpus), test)
    chance = random.Random(arguments.seed)
    validation = chance.sample(queries, round(len(queries) * arguments.validation))
    training = apart_from(queries, validation)
    if not training or not validation:
        sys.exit(f"{arguments.queries}: too few queries are left to train and validate on. Add some.")
    others = sorted(corpus.keys() - gold_of(queries) - gold_of(test))
    negatives = chance.sample(others, min(arguments.negatives, len(others)))
    passages = {passage: corpus[passage] for passage in sorted({*gold_of(queries), *negatives})}
    counts = {"training": len(training), "validation": len(validation), "test": len(test), "passages": len(passages)}
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))

    model = load_model(arguments.model)
    towers = Towers(model.to(arguments.device), arguments)
    best, history = train(Task(towers, queries, passages, arguments.question_weight), training, validation, arguments)
    if best == 0:
        sys.exit("No epoch beat the model as it came, so nothing is saved. Lower --learning-rate, or add queries.")

    for part in (model, towers.processor, towers.tokenizer):
        part.save_pretrained(arguments.out)
    record = {"arguments": vars(arguments), "counts": counts, "epoch": best, "validation": history}
    (arguments.out / "finetune.json").write_text(json.dumps(record, indent=2, default=str))
    print(f"Saved epoch {best} in {arguments.out}.")


if __name__ == "__main__":
    main()
