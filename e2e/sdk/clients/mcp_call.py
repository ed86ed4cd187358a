"""Calls create_payment with the Python MCP client, and prints the result.

    python mcp_call.py http|sse ARGUMENTS URL

It prints "ready", and calls when its standard input ends. This client lists only
after its first call, to check the result against the tool's schema.
"""

import asyncio
import json
import sys

from mcp import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


async def main(kind: str, arguments: str, url: str) -> None:
    transport = sse_client(url) if kind == "sse" else streamable_http_client(url)
    async with transport as streams, ClientSession(streams[0], streams[1]) as session:
        await session.initialize()
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        result = await session.call_tool("create_payment", json.loads(arguments))
        await session.list_tools()  # the client has survived its answer
        print(result.model_dump_json(by_alias=True, exclude_none=True))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
