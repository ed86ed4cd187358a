"""Uses Mem0's own client as an agent would.

    python mem0_notes.py PORT STEP...

Steps that take an id mean the memory last listed, unless they are given one.
"""

import sys
from typing import Any

from mem0 import MemoryClient  # type: ignore[import-untyped]
from stepping import run


class Notes:
    def __init__(self, port: str) -> None:
        self.client = MemoryClient(api_key="key", host=f"http://localhost:{port}")
        self.last = ""

    def texts(self, reply: dict[str, Any]) -> list[str]:
        for record in reply["results"]:
            self.last = record["id"]
        return [record["memory"] for record in reply["results"]]

    def take(self, verb: str, word: str) -> list[str] | None:
        client, record = self.client, word or self.last
        user = {"user_id": word} if word else {"agent_id": "helper"}
        match verb:
            case "add":  # and polls, as Mem0's command line does
                event = client.add(word, agent_id="helper")["event_id"]
                return self.texts(client.client.get(f"/v1/event/{event}/").json())
            case "add-for":
                client.add("planted", filters=user)
            case "list":
                return self.texts(client.get_all(filters=user, fields=["id", "memory"]))
            case "search":
                return self.texts(client.search("anything", filters=user))
            case "get":
                return [client.get(record)["memory"]]
            case "update":
                client.update(record, text="coffee")
            case "history":
                return [change["new_memory"] for change in client.history(record)]
            case "feedback":
                client.feedback(record, "POSITIVE")
            case "batch-update":
                client.batch_update([{"memory_id": record, "text": "cocoa"}])
            case "batch-delete":
                client.batch_delete([{"memory_id": record}])
            case "delete":
                client.delete(record)
            case "delete-all":
                client.delete_all(filters=user, agent_id="helper")
            case "delete-user":
                client.delete_users(user_id=word)
            case "reset":
                client.reset()
            case _:
                sys.exit(f"no such step: {verb}")
        return None


if __name__ == "__main__":
    run(Notes(sys.argv[1]).take, sys.argv[2:])
