"""Uses Qdrant as an agent would, through LangChain and through its own client.

    python qdrant_notes.py PORT STEP...

A note's id is made from its text.
"""

import sys
import uuid
from functools import partial

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_qdrant import QdrantVectorStore
from qdrant_client import QdrantClient, models
from stepping import run

VECTOR = [1.0, 0.0, 0.0, 0.0]


def texts(found: models.QueryResponse) -> list[str]:
    return [(point.payload or {})["page_content"] for point in found.points]


def take(store: QdrantVectorStore, verb: str, word: str) -> list[str] | None:
    client, point = store.client, str(uuid.uuid5(uuid.NAMESPACE_URL, word))
    match verb:
        case "add":
            store.add_texts([word], [{"topic": "food"}], ids=[point])
        case "add-for":
            store.add_texts([f"{word}'s"], [{"user_id": word}], ids=[point])
        case "search":
            return [note.page_content for note in store.similarity_search("anything")]
        case "search-user":
            match = models.MatchValue(value=word)
            user = models.FieldCondition(key="metadata.user_id", match=match)
            found = store.similarity_search("anything", filter=models.Filter(must=user))
            return [note.page_content for note in found]
        case "like":
            return texts(client.query_points("notes", point))
        case "batch":
            search = models.QueryRequest(query=VECTOR, with_payload=["page_content"])
            both = client.query_batch_points("notes", [search, search])
            return texts(both[0]) + texts(both[1])
        case "move":
            client.update_vectors(
                "notes", [models.PointVectors(id=point, vector=VECTOR)]
            )
        case "untag":
            client.delete_payload("notes", ["metadata.topic"], [point])
        case "disown":
            client.delete_payload("notes", ["metadata"], [point])
        case "delete":
            store.delete([point])
        case _:
            sys.exit(f"no such step: {verb}")
    return None


def main(port: str, *steps: str) -> None:
    client = QdrantClient(f"http://localhost:{port}", check_compatibility=False)
    store = QdrantVectorStore(client, "notes", DeterministicFakeEmbedding(size=4))
    run(partial(take, store), steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
