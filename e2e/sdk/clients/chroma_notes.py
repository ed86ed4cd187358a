"""Uses a Chroma collection as an agent would, naming no user.

    python chroma_notes.py PORT STEP...

A step is a verb and perhaps a record's id, as in add:tea. Each prints one line:
the ids that it was given, "done", or the error.
"""

import sys
from typing import Any

import chromadb
from chromadb.api import ClientAPI
from chromadb.config import Settings

VECTOR = [1.0, 0.0]


def take(client: ClientAPI, verb: str, record: str) -> list[str] | None:
    notes = client.get_or_create_collection("notes", embedding_function=None)
    match verb:
        case "add":
            notes.add(ids=record, embeddings=VECTOR, documents=record)
        case "upsert":
            notes.upsert(ids=record, embeddings=VECTOR, documents="overwritten")
        case "get":
            return notes.get(ids=record or None)["ids"]
        case "get-user":
            return notes.get(where={"user_id": record})["ids"]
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
    for step in steps:
        verb, _, record = step.partition(":")
        try:
            found = take(client, verb, record)
            print("done" if found is None else sorted(found))
        except Exception as error:  # noqa: BLE001 - the client raises plain ones
            print(" ".join(str(error).split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
