"""Puts qdrant-client's in-process engine behind Qdrant's routes for points.

    python qdrant_server.py

Each body must fit the model that the client has from Qdrant's own specification.
"""

from typing import Any

from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models
from serving import serve

engine = QdrantClient(":memory:")
engine.create_collection(
    "notes", models.VectorParams(size=4, distance=models.Distance.COSINE)
)


def points(route: list[str], asked: dict[str, Any]) -> object:
    match route:
        case ["PUT"]:
            return engine.upsert("notes", models.PointsList(**asked).points)
        case ["POST"]:
            return engine.retrieve("notes", models.PointRequest(**asked).ids)
        case ["POST", "query"]:
            return engine.query_batch_points("notes", [models.QueryRequest(**asked)])[0]
        case ["POST", "query", "batch"]:
            searches = models.QueryRequestBatch(**asked).searches
            return engine.query_batch_points("notes", searches)
        case ["PUT", "vectors"]:
            return engine.update_vectors("notes", models.UpdateVectors(**asked).points)
        case ["POST", "payload", "delete"]:
            removal = models.DeletePayload(**asked)
            return engine.delete_payload("notes", removal.keys, removal.points or [])
        case ["POST", "delete"]:
            return engine.delete("notes", models.PointIdsList(**asked))
    raise ValueError(f"route not found: {route}")


def answer(route: list[str], asked: dict[str, Any]) -> object:
    asked.pop("wait", None)
    if route[3:]:
        result = points([route[0], *route[4:]], asked)
    else:
        result = engine.get_collection("notes")
    return {"status": "ok", "time": 0, "result": to_jsonable_python(result)}


if __name__ == "__main__":
    serve(answer)
