"""Writes a corpus into every store, by its Python client and as LangChain and LlamaIndex do.

pip install -r scripts/stores/requirements.txt
python scripts/stores/main.py --postgres URL    # remakes test/fixtures/stores; URL is an empty database with pgvector
python scripts/stores/main.py --folder DIR --model ID

The folder has corpus.jsonl, whose records have a whole number as `id`, a `text`, any `image`, and other fields.
Each store gets these tables:

shop                 by the client alone; a vector is the sum of the image's and the text's
langchain            the texts
langchain_images     the images, which LangChain keeps as base64 in the place of a text (Chroma and LanceDB)
llamaindex           the texts, which LlamaIndex embeds with their metadata
llamaindex_images    the images, by their paths
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chromadb
import lancedb
from embedder import Embedder, LlamaEmbedder
from langchain_chroma import Chroma
from langchain_community.vectorstores import LanceDB
from langchain_core.vectorstores import VectorStore
from langchain_postgres import PGVector
from langchain_qdrant import QdrantVectorStore
from llama_index.core import StorageContext
from llama_index.core.indices import MultiModalVectorStoreIndex
from llama_index.core.schema import ImageNode, TextNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.lancedb import LanceDBVectorStore
from llama_index.vector_stores.postgres import PGVectorStore
from llama_index.vector_stores.qdrant import QdrantVectorStore as LlamaQdrant
from qdrant_client import QdrantClient, models

FIXTURES = Path(__file__).resolve().parents[2] / "test" / "fixtures"
Record = dict[str, Any]


def fields_of(record: Record) -> Record:
    return {name: value for name, value in record.items() if name not in ("id", "text", "image")}


def uuid_of(record: Record) -> str:
    return str(uuid.UUID(f"00000000-0000-4000-8000-{record['id']:012}"))


class Writer:
    def __init__(self, records: list[Record], embedder: Embedder) -> None:
        self.records = records
        self.embedder = embedder
        self.texts = [record for record in records if record["text"]]
        self.images = [record for record in records if record.get("image")]
        self.vectors = [embedder.entry(record["text"], record.get("image")) for record in records]
        self.size = len(self.vectors[0])

    def langchain(self, open_store: Callable[[str], VectorStore]) -> None:
        def add(method: Callable[..., object], key: str, records: list[Record]) -> None:
            metadatas = [fields_of(record) for record in records]
            method([record[key] for record in records], metadatas=metadatas, ids=[uuid_of(each) for each in records])

        store = open_store("langchain")
        add(store.add_texts, "text", self.texts)
        if hasattr(store, "add_images"):
            add(open_store("langchain_images").add_images, "image", self.images)

    def llamaindex(self, open_store: Callable[[str], BasePydanticVectorStore]) -> None:
        texts = [
            TextNode(
                id_=uuid_of(each), text=each["text"], metadata=fields_of(each), excluded_embed_metadata_keys=["sku"]
            )
            for each in self.texts
        ]
        images = [
            # As SimpleDirectoryReader does, it has the path among the metadata too.
            ImageNode(
                id_=uuid_of(each), image_path=each["image"], metadata={**fields_of(each), "file_path": each["image"]}
            )
            for each in self.images
        ]
        storage = StorageContext.from_defaults(
            vector_store=open_store("llamaindex"), image_store=open_store("llamaindex_images")
        )
        model = LlamaEmbedder(inner=self.embedder)
        MultiModalVectorStoreIndex(
            [*texts, *images], storage_context=storage, embed_model=model, image_embed_model=model
        )

    def lance(self) -> None:
        shutil.rmtree("lance", ignore_errors=True)
        database = lancedb.connect("lance")
        rows = [
            {
                "id": each["id"],
                "text": each["text"],
                "image_uri": each.get("image"),
                **fields_of(each),
                "vector": vector,
            }
            for each, vector in zip(self.records, self.vectors, strict=True)
        ]
        database.create_table("shop", rows)
        self.langchain(lambda name: LanceDB(connection=database, embedding=self.embedder, table_name=name))
        self.llamaindex(lambda name: LanceDBVectorStore(uri="lance", table_name=name))

    def chroma(self) -> None:
        """The database is archived, since most of its bytes are empty pages."""
        with tempfile.TemporaryDirectory() as folder:
            client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
            shop = client.create_collection("shop")
            for record, vector in zip(self.records, self.vectors, strict=True):
                text, image = record["text"] or None, record.get("image")
                shop.add(str(record["id"]), vector, metadatas=fields_of(record), documents=text, uris=image)
            self.langchain(lambda name: Chroma(name, self.embedder, client=client))
            self.llamaindex(lambda name: ChromaVectorStore(chroma_collection=client.create_collection(name)))
            client.close()
            shutil.make_archive("chroma", "gztar", folder)

    def qdrant(self) -> None:
        """The local mode's own files are pickles, so its collections are saved as the REST API gives them."""
        client = QdrantClient(":memory:")
        cosine = models.VectorParams(size=self.size, distance=models.Distance.COSINE)
        client.create_collection("shop", {"both": cosine, "text": cosine})
        for record, vector in zip(self.records, self.vectors, strict=True):
            vectors = {"both": vector, **({"text": self.embedder.text(record["text"])} if record["text"] else {})}
            payload = {name: value for name, value in record.items() if name != "id"}
            client.upsert("shop", [models.PointStruct(id=record["id"], vector=vectors, payload=payload)])
        client.create_collection("langchain", cosine)
        self.langchain(lambda name: QdrantVectorStore(client, name, self.embedder))
        self.llamaindex(lambda name: LlamaQdrant(name, client=client))
        with open("qdrant.jsonl", "w") as file:
            for name in sorted(each.name for each in client.get_collections().collections):
                params = client.get_collection(name).config.params.model_dump(mode="json", exclude_none=True)
                found, _ = client.scroll(name, limit=len(self.records), with_vectors=True)
                points = [point.model_dump(mode="json", exclude_none=True) for point in found]
                print(json.dumps({"name": name, "vectors": params["vectors"], "points": points}), file=file)

    def postgres(self, url: str) -> None:
        """It leaves the tables as SQL, for which pg_dump must be on the PATH."""

        def by(driver: str) -> str:
            return f"postgresql+{driver}://{url.split('://', 1)[1]}"

        self.langchain(lambda name: PGVector(self.embedder, connection=by("psycopg"), collection_name=name))
        self.llamaindex(lambda name: PGVectorStore(by("psycopg2"), by("asyncpg"), name, "public", embed_dim=self.size))
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        # Comments and psql's own commands go, so that any client can run it.
        lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
        Path("postgres.sql").write_text("\n".join([*lines, ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", default=FIXTURES / "stores")
    parser.add_argument("--model", default=str(FIXTURES / "models" / "tiny-siglip"))
    parser.add_argument("--postgres")
    options = parser.parse_args()
    embedder = Embedder(options.model)
    os.chdir(options.folder)
    writer = Writer([json.loads(line) for line in Path("corpus.jsonl").read_text().splitlines()], embedder)
    writer.lance()
    writer.chroma()
    writer.qdrant()
    if options.postgres:
        writer.postgres(options.postgres)


if __name__ == "__main__":
    main()
