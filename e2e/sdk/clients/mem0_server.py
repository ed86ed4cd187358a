"""Puts the real mem0ai library behind the routes of Mem0's two APIs.

    python mem0_server.py

Mem0 publishes no package of either server. Like them, this one checks no owner.
It extracts no facts and gives every text one vector, so it needs no model.
"""

import uuid
from typing import Any

from mem0 import Memory  # type: ignore[import-untyped]
from mem0.utils.factory import EmbedderFactory  # type: ignore[import-untyped]
from qdrant_client import QdrantClient
from serving import serve

EmbedderFactory.provider_to_class["openai"] = "mem0.embeddings.mock.MockEmbeddings"
STORE = {"client": QdrantClient(":memory:"), "embedding_model_dims": 10}
memory = Memory.from_config(
    {
        "vector_store": {"provider": "qdrant", "config": STORE},
        "llm": {"config": {"api_key": "none", "openai_base_url": "http://127.0.0.1"}},
        "history_db_path": ":memory:",
    }
)
events: dict[str, object] = {}


def entities(asked: dict[str, Any]) -> dict[str, Any]:
    return {key: asked[key] for key in ("user_id", "agent_id") if key in asked}


def flat(filters: dict[str, Any]) -> dict[str, Any]:
    """The library wants the user at the top, where the platform takes AND."""
    whole = {key: value for key, value in filters.items() if key != "AND"}
    for term in filters.get("AND", []):
        whole = flat(term) | whole
    return whole


def self_hosted(route: list[str], asked: dict[str, Any]) -> Any:
    match route:
        case ["POST", "memories"]:
            return memory.add(asked["messages"], infer=False, **entities(asked))
        case ["GET", "memories"]:
            return memory.get_all(filters=entities(asked))
        case ["DELETE", "memories"]:
            return memory.delete_all(**entities(asked))
        case ["POST", "search"]:
            filters = flat(asked.get("filters", {})) | entities(asked)
            return memory.search(asked["query"], filters=filters)
        case ["GET", "memories", record]:
            return memory.get(record)
        case ["GET", "memories", record, "history"]:
            return memory.history(record)
        case ["PUT", "memories", record]:
            return memory.update(record, asked["text"])
        case ["DELETE", "memories", record]:
            return memory.delete(record)
    raise ValueError(f"route not found: {route}")


def platform(route: list[str], asked: dict[str, Any]) -> Any:
    match route:
        case ["GET", "ping"]:
            return {"org_id": "o", "project_id": "p", "user_email": "a@example.com"}
        case ["POST", "memories", "add"]:
            event, added = str(uuid.uuid4()), self_hosted(route[:2], asked)
            events[event] = {
                "id": event,
                "status": "SUCCEEDED",
                "payload": asked,
            } | added
            return {"status": "PENDING", "event_id": event}
        case ["GET", "event", event]:
            return events[event]
        case ["POST", "memories", "search"]:
            return self_hosted(["POST", "search"], asked)
        case ["POST", "memories"]:
            found = memory.get_all(filters=flat(asked["filters"]))["results"]
            return {
                "results": [{k: r[k] for k in asked.get("fields", r)} for r in found]
            }
        case ["POST", "feedback"]:
            return {"id": str(uuid.uuid4()), "feedback": asked["feedback"]}
        case [method, "batch"]:
            for item in asked["memories"]:
                self_hosted([method, "memories", item["memory_id"]], item)
            return {"message": "done"}
        case ["DELETE", "entities", "user", user]:
            return memory.delete_all(user_id=user)
    return self_hosted(route, asked)


def answer(route: list[str], asked: dict[str, Any]) -> object:
    if route[1] in ("v1", "v2", "v3"):
        return platform([route[0], *route[2:]], asked)
    return self_hosted(route, asked)


if __name__ == "__main__":
    serve(answer)
