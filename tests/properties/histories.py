"""Generated lives of a job."""

from dataclasses import dataclass, replace
from functools import cached_property

from hypothesis import strategies as st

from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Guards, Reading, Sample, Source

MINUTE = 60
START = 1_772_442_000
SOURCES = (
    Source.LOGS,
    Source.TENSORBOARD,
    Source.DEBUGGER,
    Source.CHECKPOINTS,
    Source.MODEL_DIR,
    Source.PREFIX,
    Source.METRICS,
    Source.PROGRESS_INFO,
)
# What a check gets from a source in trouble. None: it was not read at all.
FAULTS = {
    "unreadable": Reading(error="AccessDenied"),
    "unfinished": Reading(),
    "ended early": Reading(ended_early=True),
    "unread": None,
}
LISTENING = Guards(listeners=frozenset({"email"}))
BAD_TAGS = ({"stallwatch:threshold": "soon"}, {"stallwatch:treshold": "10m"}, {"stallwatch:snooze-until": "Friday"})
OTHER_LOADS = ("busy", "busy CPU", "writing", "allocating", "no GPU metric", "no metrics")


@dataclass(frozen=True)
class Spell:
    """Some minutes in which nothing about the job or its surroundings changes."""

    minutes: int
    load: str = "idle"
    progress_in: Source | None = None
    every: int = 1
    doubt: bool = False
    fault: tuple[Source, str] | None = None
    guards: Guards | None = LISTENING
    alerts_arrive: bool = True
    stops_work: bool = True
    snoozed: bool = False
    bad_tag: dict | None = None
    phase: str = "Training"


@dataclass(frozen=True)
class History:
    settings: Settings
    tags: dict
    sources: tuple[Source, ...]
    hosts: int
    remote_debugging: bool
    spells: tuple[Spell, ...]
    # Checks come early (an event, `explain`) or late (a full queue) by these factors, in turn.
    punctuality: tuple[float, ...]

    @cached_property
    def minutes(self):
        """For each minute of the job: its start, its spell, and the starts of that spell and of the phase."""
        rows, t, phase, phase_since = [], START, None, START
        for spell in self.spells:
            phase, phase_since = spell.phase, phase_since if spell.phase == phase else t
            rows += [(t + minute * MINUTE, spell, t, phase_since) for minute in range(spell.minutes)]
            t += spell.minutes * MINUTE
        return rows

    @cached_property
    def progress(self):
        """The truth, whether or not it could be read: each moment of progress, with its source."""
        return [
            (t + 17, spell.progress_in)
            for t, spell, began, _ in self.minutes
            if spell.progress_in and spell.phase == "Training" and (t - began) // MINUTE % spell.every == 0
        ]

    @cached_property
    def doubt(self):
        return [t + 1 for t, spell, _, _ in self.minutes if spell.doubt]

    @cached_property
    def samples(self):
        return [sample for t, spell, _, _ in self.minutes if (sample := host_sample(t, spell.load))]


def host_sample(t, load):
    odd = t // MINUTE % 2
    return {
        "idle": Sample(t, 3, 40, 10, 0),
        "spinning": Sample(t, 101, 40, 10, 100),
        "busy": Sample(t, 300, 40, 10, 60 + 30 * odd),
        "busy CPU": Sample(t, 100, 40, 10, 0),
        "writing": Sample(t, 3, 40, 10 + odd, 0),
        "allocating": Sample(t, 3, 40 + odd, 10, 0),
        "no GPU metric": Sample(t, 3, 40, 10),
        "no metrics": None,
    }[load]


def _mostly(usual, *others):
    return st.sampled_from([usual] * 5 * len(others) + list(others))


def _minutes(least, most):
    return st.integers(least, most).map(lambda minutes: minutes * MINUTE)


_SETTINGS = st.builds(
    Settings,
    stop=_mostly(True, False),
    allow_stop=st.sampled_from([True] * 15 + [False]),
    stop_spinning=st.sampled_from([True, True, False]),
    threshold=_mostly(None, 300, 1500),
    patience=_minutes(5, 30),
    patience_factor=st.sampled_from([1, 3]),
    idle_alert_after=_minutes(3, 15),
    idle_stop_after=_minutes(3, 40),
    idle_pause_factor=st.sampled_from([1, 3]),
    spinning_stop_factor=st.sampled_from([1, 2, 3]),
    countdown=_minutes(1, 30),
    log_progress_span=_minutes(1, 10),
    metric_delay=_minutes(1, 5),
    repeat_every=_minutes(20, 240),
    blind_after=_minutes(1, 3),
    check_every=_minutes(3, 30),
)
_TAGS = st.fixed_dictionaries(
    {},
    optional={"stallwatch:action": _mostly("stop", "alert")},
).flatmap(lambda tags: _mostly(tags, tags | {"stallwatch:threshold": "1m"}, tags | {"stallwatch:threshold": "45m"}))
# Each way to a stop needs several things to line up, so a history aims at one: its last load, settings and tags.
AIMS = {
    "idle": ("idle", {}, {}),
    "spinning": ("spinning", {"stop_spinning": True, "threshold": None}, {}),
    "own threshold": ("busy", {}, {"stallwatch:threshold": "10m", "stallwatch:action": "stop"}),
    "account threshold": ("idle", {"threshold": 900}, {}),
}


def _troubles(sources):
    faults = st.tuples(st.sampled_from([*sources, Source.HOSTS, Source.STATUS]), st.sampled_from(list(FAULTS)))
    guards = [None, Guards(), Guards(listeners=frozenset()), replace(LISTENING, paused=True)]
    flags = [{"doubt": True}, {"alerts_arrive": False}, {"stops_work": False}, {"snoozed": True}]
    trouble = st.one_of(
        st.fixed_dictionaries({"fault": faults}),
        st.fixed_dictionaries({"guards": st.sampled_from(guards)}),
        st.sampled_from([*flags, {"bad_tag": BAD_TAGS[0]}, {"phase": "Interrupted"}]),
    )
    return st.lists(trouble, max_size=2).map(lambda found: {key: each[key] for each in found for key in each})


@st.composite
def histories(draw, aim):
    """Work, then anything at all, then a long hang: most histories should get as far as a stop."""
    sources = (Source.LOGS, *draw(st.lists(st.sampled_from(SOURCES[1:]), unique=True, max_size=4)))
    still = st.sampled_from(["idle", "spinning"])
    spells = [Spell(draw(st.integers(12, 20)), "busy", draw(st.sampled_from([Source.LOGS] * 6 + [*sources, None])))]
    for _ in range(draw(st.integers(0, 3))):
        spell = Spell(
            minutes=draw(st.integers(1, 60)),
            load=draw(st.one_of(still, still, st.sampled_from(OTHER_LOADS))),
            progress_in=draw(st.one_of(st.none(), st.sampled_from(sources))),
            every=draw(st.integers(1, 20)),
        )
        spells.append(replace(spell, **draw(_troubles(sources))))
    load, chosen, tags = AIMS[aim]
    return History(
        settings=draw(_SETTINGS).updated(chosen),
        tags=draw(_TAGS) | tags,
        sources=sources,
        hosts=draw(st.integers(1, 2)),
        remote_debugging=draw(st.sampled_from([False] * 15 + [True])),
        spells=(*spells, Spell(draw(st.integers(1, 70)), load, **draw(_troubles(sources))), Spell(120, load)),
        punctuality=tuple(draw(st.lists(_mostly(1, 0.5, 1.7), min_size=1, max_size=3))),
    )
