"""Find the few lines of a long log that matter, without splitting it into lines."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

from fabricmon.util.files import DamagedFileError, open_unpacked

BLOCK_SIZE = 2**20
MAX_REACH = 1000  # of a line, to each side of what was found in it

# Each pattern costs a pass over the text. It must begin with plain text, which `re` finds fast.
_MARKS = [
    re.compile(pattern)
    for pattern in (
        r"NCCL(?: WARN |\(SeqNum| (?:communicator|watchdog|error|failure)"
        r"|\.cpp:\d+\] [^\n]{0,120}(?:[Hh]eartbeat monitor|watchdog got stuck|dump signal)"
        r"| INFO (?:NET/\w+ ?: ?(?:Using|No device|GPU Direct RDMA Disabled for HCA"
        r"|(?:\w+: )?(?:NCCL \w*)?Dev \d)|Bootstrap ?: Using|Using network|Failed to open libibv"
        r"|NCCL_IB_(?:DISABLE|TIMEOUT|RETRY_CNT) set|(?:\[Rank \d+\] )?(?:nccl\w+ )?comm \w+ rank "
        r"|Channel \S+ : \S+ -> \S+ \[receive\] via NET/(?:IB\w*|Socket)/\d+(?:/Shared)?(?!\S)))",
        r"Error: ",
        r"error: ",
        # PyTorch quotes NCCL's last warning on a line of its own, also without NCCL_DEBUG.
        r"Got completion from peer",
        r"Call to ibv_",
        r"Connection closed by remote peer",
        r"Rank +\d+ +(?:Group|Pid) ",
        r"xit(?:code: -\d+\) local_rank|ed on signal)",
        r"SLURM_(?:JOB_?ID|(?:JOB_)?NODELIST)",
    )
]


def read_blocks(path: Path) -> Iterator[str]:
    """Yield a file's text in blocks of whole lines. A damaged file is read up to the damage."""
    text = ""
    try:
        with open_unpacked(path) as stream:
            decode = codecs.getincrementaldecoder(json.detect_encoding(stream.peek(4)))("replace")
            while data := stream.read1(BLOCK_SIZE):
                text += decode.decode(data)
                if len(text) >= BLOCK_SIZE:
                    end = (text.rfind("\n") + 1) or (text.rfind("\r") + 1) or len(text)
                    yield text[:end]
                    text = text[end:]
    except DamagedFileError:
        yield text
        raise
    yield text


def marked_lines(block: str) -> Iterator[tuple[int, int]]:
    """Yield where each line that matters starts and ends. A progress bar's return ends a line."""
    end = 0
    for at in sorted(match.start() for mark in _MARKS for match in mark.finditer(block)):
        if at >= end:
            near, far = max(end, at - MAX_REACH), min(len(block), at + MAX_REACH)
            start = max(near, block.rfind("\n", near, at) + 1)
            start = max(start, block.rfind("\r", start, at) + 1)
            end = found if (found := block.find("\n", at, far)) >= 0 else far
            end = found if (found := block.find("\r", at, end)) >= 0 else end
            yield start, end


def matters(line: str) -> bool:
    """Return whether a line is one of those that `marked_lines` finds."""
    return any(mark.search(line) for mark in _MARKS)
