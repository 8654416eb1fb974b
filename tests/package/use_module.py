"""Uses the installed wheel's module, with the model that the command line used last."""

import reprise

with reprise.start() as server:
    server.add("/given/letter.pdf")
    assert [(hit.document, hit.page) for hit in server.search("cat")] == [("letter.pdf", 1)]
    answer = server.ask("What is the name of the cat?", "letter.pdf", temperature=0, max_tokens=24)
    assert answer.cached_tokens > 0
    print(answer.text)
