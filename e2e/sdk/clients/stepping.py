"""Takes a memory driver's steps.

A step is a verb and perhaps a word, as in add:tea. Each prints one line: what it
was given, in order, or "done", or the error.
"""

from collections.abc import Callable, Iterable

Take = Callable[[str, str], Iterable[object] | None]


def run(take: Take, steps: Iterable[str]) -> None:
    for step in steps:
        verb, _, word = step.partition(":")
        try:
            found = take(verb, word)
            print("done" if found is None else sorted(map(str, found)))
        except Exception as error:  # noqa: BLE001 - clients raise plain ones
            print(" ".join(repr(error).split()), " ".join(str(error).split()))
