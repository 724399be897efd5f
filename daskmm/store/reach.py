"""Which files a store's versions need."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise

from daskmm.store.checked import Reference, read_document
from daskmm.store.checkpoints import packs_of
from daskmm.store.log import Commit, Log


def kept_commits(commits: Sequence[Commit], oldest: int) -> list[Commit]:
    """Pick the commits that are read, from `oldest` on. A compaction stands in for its parent."""
    read = [commit for commit, after in pairwise(commits) if after.kind != "compact"]
    return [commit for commit in (*read, commits[-1]) if commit.version >= oldest]


def documents_of(log: Log, commit: Commit) -> list[Reference]:
    """The JSON files that a commit names."""
    content = commit.content
    if log.kind == "model":
        return [step["manifest"] for step in content["steps"].values()]
    columns = [content["columns"]] if content["columns"] else []
    return [*columns, *content["segments"]["pages"], *content["batches"]["pages"]]


def segments_of(log: Log, commit: Commit, seen: Container[str]) -> Iterator[Reference]:
    """The segments that a commit needs, but for those listed by the documents named in `seen`."""
    if log.kind == "model":
        lists = documents_of(log, commit)
    else:
        lists = commit.content["segments"]["pages"]
        yield from commit.content["segments"]["tail"]
    for reference in lists:
        if reference["name"] not in seen:
            document = read_document(log.files, reference)
            yield from packs_of(document) if log.kind == "model" else document
