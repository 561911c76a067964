"""Tiny tokenizers with the same pipelines as the published checkpoints' own."""

import io
import json
import re
import string
from collections import Counter
from itertools import pairwise
from pathlib import Path

import sentencepiece
from paths import write_json
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers
from tokenizers.models import Unigram
from tokenizers.pre_tokenizers import ByteLevel, Metaspace
from tokenizers.processors import TemplateProcessing
from transformers import CLIPTokenizer, GemmaTokenizer, SiglipTokenizer

SIGLIP_LENGTH = 64
CLIP_LENGTH = 77
CLIP_MERGES = 100
TRAINING = Path(__file__).with_name("training.txt").read_text("utf-8").splitlines()


def write_siglip_tokenizer(folder: Path) -> SiglipTokenizer:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING),
        model_writer=model,
        vocab_size=400,
        byte_fallback=True,
        character_coverage=1.0,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    tokenizer = SiglipTokenizer(
        str(folder / "spiece.model"),
        model_max_length=SIGLIP_LENGTH,
        model_input_names=["input_ids"],
    )
    tokenizer.save_pretrained(folder)
    converted = convert_siglip(ModelProto.FromString(model.getvalue()))
    converted.save(str(folder / "tokenizer.json"), pretty=False)
    return tokenizer


def convert_siglip(model: ModelProto) -> Tokenizer:
    """The published tokenizer.json's pipeline, which transformers does not write."""
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    tokenizer = Tokenizer(Unigram(pieces, unk_id=2, byte_fallback=True))
    # The published file keeps these three marks, though SiglipTokenizer strips them.
    marks = "".join(mark for mark in string.punctuation if mark not in "/<>")
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Lowercase(),
            normalizers.Replace(Regex(f"[{re.escape(marks)}]"), ""),
            normalizers.Replace(Regex(r"\s+"), " "),
            normalizers.Strip(),
            normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap),
            normalizers.Replace(Regex(" {2,}"), " "),
        ]
    )
    tokenizer.pre_tokenizer = Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = TemplateProcessing(
        single="$A </s>", pair="$A </s> $B </s>", special_tokens=[("</s>", 1)]
    )
    stripping = [AddedToken(token, lstrip=True, rstrip=True, normalized=False) for token in ("</s>", "<unk>")]
    tokenizer.add_special_tokens(["<pad>", *stripping])
    return tokenizer


def learn_merges() -> list[tuple[str, str]]:
    """Byte-pair merges. The library's trainer breaks ties differently on each run."""
    splitter = ByteLevel(add_prefix_space=False, use_regex=False)
    words = [
        " ".join(splitter.pre_tokenize_str(word)[0][0]) + "</w>"
        for line in TRAINING
        for word in re.findall(r"[^\W\d]+", line)
    ]
    merges: list[tuple[str, str]] = []
    for _ in range(CLIP_MERGES):
        pairs = Counter(pair for word in words for pair in pairwise(word.split()))
        left, right = pairs.most_common(1)[0][0]
        merges.append((left, right))
        pattern = re.compile(rf"(?<!\S){re.escape(left)} {re.escape(right)}(?!\S)")
        words = [pattern.sub(left + right, word) for word in words]
    return merges


def write_gemma_tokenizer(folder: Path) -> GemmaTokenizer:
    """SigLIP 2's: merges over characters, with bytes for the others, and lower case only in its config."""
    merges = [(left, right) for left, right in learn_merges() if (left + right).isascii() and "<" not in right]
    merges += [("▁", letter) for letter in "act"]
    tokens = [
        *("<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<b>", "\n", "▁"),
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *string.ascii_letters,
        *dict.fromkeys(left + right for left, right in merges),
    ]
    tokenizer = GemmaTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=merges,
        add_bos_token=False,
        add_eos_token=True,
        do_lower_case=True,
        padding_side="right",
        model_input_names=["input_ids"],
    )
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ("<b>", "\n")])
    tokenizer.save_pretrained(folder)
    saved = folder / "tokenizer.json"
    write_json(saved, json.loads(saved.read_text("utf-8")))
    return tokenizer


def write_clip_tokenizer(folder: Path) -> CLIPTokenizer:
    alphabet = sorted(ByteLevel.alphabet())
    merges = learn_merges()
    # The end token comes last: a legacy config pools at the highest id.
    tokens = [
        *alphabet,
        *(letter + "</w>" for letter in alphabet),
        *dict.fromkeys(left + right for left, right in merges),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    tokenizer = CLIPTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=merges,
        model_max_length=CLIP_LENGTH,
    )
    tokenizer.save_pretrained(folder)
    saved = folder / "tokenizer.json"
    write_json(saved, json.loads(saved.read_text("utf-8")))
    return tokenizer
