"""Uses a LangGraph server's store through its SDK.

    python langgraph_store.py URL STEP...

A step is a verb and a dotted namespace, as in put:kim.notes. Each prints one
line: the namespaces that it was given, "done", or the refusal's code.
"""

import sys

from httpx import HTTPStatusError
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncStoreClient


def take(
    store: SyncStoreClient, verb: str, labels: list[str]
) -> list[list[str]] | None:
    match verb:
        case "put":
            store.put_item(labels, "likes", {"drink": "tea"})
        case "get":
            return [store.get_item(labels, "likes")["namespace"]]
        case "search":
            return [item["namespace"] for item in store.search_items(labels)["items"]]
        case "list":
            return store.list_namespaces(labels or None)["namespaces"]
        case "delete":
            store.delete_item(labels, "likes")
        case _:
            sys.exit(f"no such step: {verb}")
    return None


def main(url: str, *steps: str) -> None:
    store = get_sync_client(url=url, api_key=None).store
    for step in steps:
        verb, _, namespace = step.partition(":")
        try:
            found = take(store, verb, namespace.split(".") if namespace else [])
            print("done" if found is None else sorted(map(".".join, found)))
        except HTTPStatusError as error:
            print(error.response.json()["code"])


if __name__ == "__main__":
    main(*sys.argv[1:])
