"""Posts to the URL in its argument with aiohttp."""

import asyncio
import sys

# It is the system's package, which the type checker's environment lacks.
import aiohttp  # type: ignore[import-not-found, unused-ignore]


async def main(url: str) -> None:
    async with aiohttp.ClientSession() as session:
        response = await session.post(url, json={"amount": 7})
        outcome = response.headers.get("Semel-Outcome")
        print(response.status, outcome, await response.text())


asyncio.run(main(sys.argv[1]))
