"""A LangGraph node that posts, and then waits for a person.

LangGraph resumes an interrupted node from its first line, so the POST is made
twice. Nothing here knows about Semel.

    python langgraph_resume.py               # emails sent: 2
    semel run -- python langgraph_resume.py  # emails sent: 1
"""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

sent: list[bytes] = []


class MailService(BaseHTTPRequestHandler):
    """Stands in for an email API, and keeps what it is asked to send."""

    def do_POST(self) -> None:
        sent.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(201)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": len(sent)}).encode())


mail = HTTPServer(("127.0.0.1", 0), MailService)
threading.Thread(target=mail.serve_forever, daemon=True).start()


class Refund(TypedDict):
    order: int
    approved: NotRequired[bool]


def ask_manager(state: Refund) -> Refund:
    email = {"to": "manager@shop.example", "text": f"Refund order {state['order']}?"}
    request = urllib.request.Request(
        f"http://127.0.0.1:{mail.server_port}/emails",
        data=json.dumps(email).encode(),
        headers={"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as reply:
        print("the node got email", json.load(reply)["id"])
    return {"order": state["order"], "approved": interrupt("Approve?")}


builder = StateGraph(Refund).add_node(ask_manager).add_edge(START, "ask_manager")
graph = builder.compile(checkpointer=InMemorySaver())
thread: RunnableConfig = {"configurable": {"thread_id": "1"}}

graph.invoke(Refund(order=7), thread)
print("approved:", graph.invoke(Command(resume=True), thread)["approved"])
print("emails sent:", len(sent))
