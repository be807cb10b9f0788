"""Takes lines through the log parser and the clues, with what is stored between checks going through JSON."""

import json

from stallwatch.model.clues import LogClues
from stallwatch.model.codec import decode, encode
from stallwatch.parsers.clues.lines import GradedMessage
from stallwatch.parsers.clues.merge import merged
from stallwatch.parsers.clues.scan import scan
from stallwatch.parsers.logs import LogParser

START = 1e9


def timed(lines, host="algo-1"):
    """A number among the lines is a wait, in seconds."""
    t = 0
    for line in lines:
        if isinstance(line, str):
            yield t, host, line
        else:
            t += line


def clues_of(lines, events_a_check=10_000):
    parser, known = LogParser(), LogClues()
    steps = [(10 * n - 90_000, "algo-1", f"step {n}/9900 loss 0.{n}") for n in range(8990, 9000)]
    events = [GradedMessage(START + t, host, text, parser.read(text, host)) for t, host, text in (*steps, *lines)]
    for first in range(0, len(events), events_a_check):
        new = scan(events[first : first + events_a_check], 16, keep_lines=True, known=known)
        known = decode(LogClues, json.loads(json.dumps(encode(merged(known, new, 0)))))
    return known
