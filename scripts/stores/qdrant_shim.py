"""Serves the local mode of Qdrant's Python client over the few REST calls that ragproof makes, for the tests.

python scripts/stores/qdrant_shim.py PORT COLLECTIONS.jsonl

Requests are parsed by the client's own models of the REST API, which refuse what the API does not have. The search is
always exact. A PUT of one of the file's lines adds a collection.
"""

import copy
import json
import sys
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from pydantic_core import to_json
from qdrant_client import QdrantClient, models

client = QdrantClient(":memory:")


def add(name: str, vectors: dict[str, Any], points: list[dict[str, Any]]) -> bool:
    client.delete_collection(name)
    client.create_collection(name, models.CreateCollection(vectors=vectors).vectors)
    client.upsert(name, [models.PointStruct(**point) for point in points])
    return True


def answer(name: str, call: str, body: dict[str, Any]) -> object:
    match call:
        case "":
            return client.get_collection(name)
        case "points/count":
            return client.count(name, models.CountRequest(**body).filter)
        case "points/scroll":
            asked = models.ScrollRequest(**body)
            wanted = {"with_payload": asked.with_payload, "with_vectors": asked.with_vector}
            points, after = client.scroll(name, asked.filter, asked.limit, offset=asked.offset, **wanted)
            return {"points": points, "next_page_offset": after}
        case "points/query":
            asked = models.QueryRequest(**body)
            wanted = {"with_payload": asked.with_payload, "search_params": asked.params}
            # A search normalises the stored vectors again, which changes their last bits, so it runs on a copy.
            searched = QdrantClient(":memory:")
            searched._client.collections[name] = copy.deepcopy(client._client.collections[name])
            return searched.query_points(
                name, asked.query, asked.using, None, asked.filter, limit=asked.limit, **wanted
            )
    raise ValueError(f"no such call: {call}")


class Handler(BaseHTTPRequestHandler):
    def respond(self) -> tuple[int, object]:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.command == "PUT":
            return 200, add(**body)
        name, *call = [unquote(part) for part in urlparse(self.path).path.split("/")[2:]] or [None]
        if name is None:
            return 200, client.get_collections()
        if not client.collection_exists(name):
            return 404, f"Not found: Collection `{name}` doesn't exist!"
        try:
            return 200, answer(name, "/".join(call), body)
        except ValueError as error:
            return 400, str(error)

    def do_GET(self) -> None:
        status, result = self.respond()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(
            to_json({"result": result, "status": "ok"} if status == 200 else {"status": {"error": result}})
        )

    do_POST = do_PUT = do_GET

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    # The local mode warns that it ignores the settings of an index.
    warnings.simplefilter("ignore")
    for line in Path(sys.argv[2]).read_text().splitlines():
        add(**json.loads(line))
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    server.serve_forever()
