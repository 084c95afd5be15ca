"""The memory of one CTC search, which grows whenever the kernel finds it full."""

import numpy as np

from fstlm.errors import InputError
from fstlm.search.ctc.emissions import LogProbabilities
from fstlm.search.ctc.garbage import collect_garbage
from fstlm.search.ctc.label_table import CANDIDATE
from fstlm.search.ctc.records import BLANK, NONE, Records, TokenSet, WordGraph
from fstlm.search.ctc.token_passing import OPTIONAL, Models, Workspace, pass_tokens
from fstlm.search.ctc.tokens import HISTOGRAM_BINS

INITIAL_TOKENS = 1024
INITIAL_GRAPH_SIZE = 1 << 14
MAX_LIVE_SHARE = 0.25  # of a buffer after garbage collection; it keeps the total work linear


def run_search(
    log_probs: LogProbabilities, models: Models, parameters: Records, max_labels: int
) -> tuple[WordGraph, int]:
    """Search all the frames, and return the word graph and its final state."""
    active = TokenSet.allocate(INITIAL_TOKENS)
    active.usage["size"] = 1
    active.usage["beam"] = parameters["beam"]
    active.tokens[0] = 0
    start = active.tokens[0]
    start["lm_state"] = models.lexicon.start_state
    start["label"] = BLANK
    start["boundary"] = OPTIONAL
    start["link"] = NONE
    workspace = Workspace(
        active,
        TokenSet.allocate(INITIAL_TOKENS),
        TokenSet.allocate(INITIAL_TOKENS),
        WordGraph.allocate(INITIAL_GRAPH_SIZE),
        np.empty(max_labels, CANDIDATE),
        np.empty(HISTOGRAM_BINS, np.int64),
    )

    frame = 0
    while True:
        first_frame = frame
        frame = pass_tokens(log_probs, first_frame, models, workspace, parameters)
        if frame > len(log_probs):
            break
        workspace = _make_room(workspace, parameters["lattice_beam"][0], frame == first_frame)
    final_token = workspace.active.tokens[0]
    if not np.isfinite(final_token["cost"]):
        raise InputError("the n-gram model's file is damaged: a probability is not a number")
    return workspace.graph, int(final_token["state"])


def _make_room(workspace: Workspace, lattice_beam: float, is_stuck: bool) -> Workspace:
    """Return a workspace with more room wherever the kernel ran out of it.

    The graph grows only if collecting its garbage frees too little, or `is_stuck` says that the
    kernel has not finished a frame since the last time.
    """
    active, ended, expanded, graph, *scratch = workspace
    if ended.usage["is_full"][0] or expanded.usage["is_full"][0]:
        capacity = 2 * len(active.tokens)
        active = active._replace(tokens=_doubled(active.tokens))
        ended = TokenSet.allocate(capacity)
        expanded = TokenSet.allocate(capacity)
    if graph.usage["is_full"][0]:
        graph.usage["is_full"] = False
        collect_garbage(graph, active.tokens[: active.usage["size"][0]], lattice_beam)
        buffers = {"states": graph.states, "arcs": graph.arcs, "links": graph.links}
        for name, records in buffers.items():
            if is_stuck or graph.usage[name][0] > MAX_LIVE_SHARE * len(records):
                buffers[name] = _doubled(records)
        graph = WordGraph(**buffers, usage=graph.usage)
    return Workspace(active, ended, expanded, graph, *scratch)


def _doubled(records: Records) -> Records:
    """Return a copy of an array with as many uninitialised records again."""
    larger = np.empty(2 * len(records), records.dtype)
    larger.view(np.uint8)[: records.nbytes] = records.view(np.uint8)  # faster than by field
    return larger
