"""Uses a Chroma collection as an agent would, mostly naming no user.

    python chroma_notes.py PORT STEP...

A step's word is a record's id, or a user. One made of digits is sent as a number.
"""

import sys
from functools import partial
from typing import Any

import chromadb
from chromadb.api import ClientAPI
from chromadb.config import Settings
from stepping import run

VECTOR = [1.0, 0.0]


def take(client: ClientAPI, verb: str, record: str) -> list[str] | None:
    notes = client.get_or_create_collection("notes", embedding_function=None)
    user: dict[str, Any] = {"user_id": int(record) if record.isdigit() else record}
    match verb:
        case "collections":
            names = [found.name for found in client.list_collections()]
            return [*names, str(client.count_collections())]
        case "add-for":
            notes.add(ids=f"{record}'s", embeddings=VECTOR, metadatas=user)
        case "update":
            notes.update(ids=record, metadatas={"topic": "food"})
        case "owners":
            return [repr(data["user_id"]) for data in notes.peek()["metadatas"] or []]
        case "delete-user":
            notes.delete(where=user)
        case "add":
            notes.add(ids=record, embeddings=VECTOR, documents=record)
        case "upsert":
            notes.upsert(ids=record, embeddings=VECTOR, documents="overwritten")
        case "get":
            return notes.get(ids=record or None)["ids"]
        case "get-user":
            return notes.get(where=user)["ids"]
        case "get-others":
            others: dict[str, Any] = {"user_id": {"$ne": record}}
            return notes.get(where=others)["ids"]
        case "query":
            return (notes.query(VECTOR, include=["documents"])["documents"] or [[]])[0]
        case "delete":
            notes.delete(ids=[record])
        case "drop":
            client.delete_collection("notes")
        case _:
            sys.exit(f"no such step: {verb}")
    return None


def main(port: str, *steps: str) -> None:
    settings = Settings(anonymized_telemetry=False)
    client = chromadb.HttpClient("127.0.0.1", int(port), settings=settings)
    run(partial(take, client), steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
