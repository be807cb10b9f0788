"""The words that say what a number or a clause is about."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _names(**spellings: str) -> dict[str, str]:
    return {word: name for name, words in spellings.items() for word in words.split()}


COUNTERS = _names(
    step="step timestep globalstep gstep trainstep",
    batch="batch minibatch microbatch",
    iteration="iteration iter itr it",
    round="round",
    update="update",
    episode="episode",
    tree="tree",
    epoch="epoch ep",
    fold="fold",
    trial="trial",
)
# Plurals name a limit ("epochs: 20") as often as a position, so they prove nothing until they move.
TALLIES = _names(
    step="steps timesteps",
    batch="batches minibatches",
    iteration="iterations iters",
    round="rounds",
    update="updates",
    episode="episodes",
    tree="trees",
    epoch="epochs",
)
COUNTED = frozenset([*COUNTERS, *TALLIES, "samples", "examples", "tokens", "images"])
# Counters that are printed when a stretch of work begins.
OUTER_COUNTERS = _words("epoch fold trial")
# Polling loops have iterations and rounds too, but not these.
TRAINING_COUNTERS = _words("step batch epoch episode tree")

FILLERS = _words("is was of at to no nr num number idx index value val tensor array now current train training")
SETTINGS = _words(
    "max min every warmup save log logging print start initial decay accumulation accum accumulate total num n "
    "best patience stop stopping limit size interval freq frequency seed"
)
NOT_A_LOSS = _words("scale scaler scaling weight weights coef coeff coefficient factor lambda threshold packet time")
# Scores only beside a counter or a loss: "Error 503" and "return 1" are none.
WEAK_SCORES = _words("error return cost")
TRAINING = _words("train training learn")
HELD_OUT = _words("val valid validation validating eval evaluation evaluating test testing dev holdout")
WHOLE_LOSS = _words("loss total train training")
REWARDS = _words("reward rewards rew return")
RECORDS = _words("best min lowest previous prev")
SCORES = _words(
    "acc accuracy auc aucpr rmse rmsle mse mae mape error merror ppl perplexity reward rewards rew return score "
    "bleu rouge wer cer precision recall map ndcg iou miou dice psnr entropy crossentropy nll elbo objective learn "
    "likelihood cost"
)
# After a fraction, these make it a score and not a position: "4915 / 10000 correct".
SUCCESSES = _words("correct correctly right solved passed won wins hits matched")
LOWER_IS_BETTER = _words(
    "rmse rmsle mse mae mape error merror err ppl perplexity wer cer entropy crossentropy nll objective learn cost"
)
SCHEDULES = _words("lr lrs rate momentum mom decay wd eps epsilon beta alpha ema progress percent")
LOSS_SCALE = _words("loss lossscale scale scaler grad gradient amp fp cur current dynamic train")
CLOCKS = _words(
    "time times timing timestamp ts date eta etc elapsed uptime runtime walltime wall clock took duration remaining "
    "remain left ago age since idle latency delay timeout deadline waited wait waiting sleep sleeping backoff "
    "s ms us ns sec secs second seconds mins minute minutes hr hrs hour hours day days created asctime msecs"
)
ELAPSED = _words("elapsed uptime runtime walltime age ago since waited idle")
RATES = _words("throughput speed fps ips wps ups sps qps tps tflops mfu")
RETRIES = _words(
    "attempt attempts attempted retry retries retrying retried try tries trying poll polls polling check checks ping "
    "probe beat heartbeat heartbeats keepalive tick reconnect reconnects restart restarts failures wait waiting"
)
IDS = _words(
    "id uid uuid pid ppid tid thread process proc port worker workers node host seq code errno "
    "status version device cuda replica peer client ranks localhost"
)
LOG_LEVELS = _words("info debug warning warn")
GAUGES = _words(
    "mem memory ram vram rss vms swap heap gpu gpus cpu cpus util utilization utilisation usage used free available "
    "avail allocated alloc reserved cached cache buff disk temp temperature power fan load loadavg threads fds "
    "queue queued qsize pending net rx tx io iops shm gc processes procs connections sockets bandwidth ma ca"
)
# Too common to mean a resource by themselves, but they do in a line that names one.
GAUGE_FIELDS = _words("percent pct total active inactive peak read write sent recv user system sys pwr sm fb buffers")
# Labels of the time that one piece of work took, as opposed to a clock that runs.
STOPWATCHES = _words("took in latency duration")
NOT_STOPWATCHES = _words("next again will last total timeout expires eta been")
WORK = _words(
    "processed processing completed finished done downloaded downloading uploaded uploading wrote written writing "
    "saved copied generated converted extracted encoded tokenized indexed evaluated scored trained consumed seen"
)
CALENDAR = _words("mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday")
# These say nothing of what a number counts.
FUNCTION_WORDS = _words(
    "the for has have been are and with without from after before until than more far last next again still running "
    "total count usage pending ready mib gib util average avg"
)
# By the unit's singular.
SECONDS = {
    unit: seconds
    for seconds, units in {
        1e-9: "ns",
        1e-6: "us µs microsec microsecond",
        1e-3: "ms msec millisec millisecond",
        1: "s sec second",
        60: "m min minute",
        3600: "h hr hour",
        86400: "d day",
    }.items()
    for unit in units.split()
}

# Units, matched at the start of the text after a number. One followed by ":" or "=" is the next number's label.
TIME_UNIT = re.compile(
    r"(?:[mhd]|min| ?(?:[nuµm]?s|(?:milli|micro)?sec(?:ond)?s?|mins|minutes?|hrs?|hours?|days?))\b(?!=)(?:/\w+)?"
)
LOOSE_TIME_UNIT = re.compile(r" (?:min|[mh])\b(?![:=])")
RATE_UNIT = re.compile(r" ?[A-Za-z]{0,12}(?: ?/ ?| per )(?:s|sec|second|min|minute|h)\b(?!'?\"? ?[:=])")
SIZE_UNIT = re.compile(r" ?(?:%|(?:[KMGTkmgt]i?[Bb]|[Bb]ytes|B|[KMG]i)\b(?![:=]))|G\b")
SENSOR_UNIT = re.compile(r" ?(?:°C?|[CW]\b|[MG]Hz\b|k?Wh\b)")

# The rest are matched against a whole line in lower case.
SET_UP = re.compile(
    r"\bsm_(?:hp|training_env|user_args|framework)|\bnamespace\(|\benviron\(|invoking script|^\s*+file \"|^traceback "
    r"|^\s*+(?:collecting|requirement already|using cached|successfully (?:installed|built|uninstalled)) "
    r"(?=[^ ]*+ *+(?:$|\(|from|in )|satisfied|[\w.-]{1,80}+[\x02=<>])|\.whl\b|\bpython[\d.\x02]{0,8} .{0,200}? --\w"
    r"|[kmg]b/s (?:eta )?\x02\s*+$"
)
# A GPU's row in a table, and the JVM's collector: their amounts have no names.
DEVICE_TABLE = re.compile(r"\b(?:tesla|nvidia|geforce) |\[(?:full )?gc \(")
# Signs of a training loop, on a line that has no loss.
PACE = re.compile(
    r"(?<![a-z])(?:lr|learning.rate|eta|step.time|grad.norm|0/unknown|train(?:-|ing's )\w++: ?0)(?![a-z])"
)
STARTING = re.compile(r"\b(?:start(?:ing)?|begin(?:ning)?|resum\w++|restor\w++|load(?:ing|ed)|from|will|until)\b")
FINISHED = re.compile(r"\b(?:done|finished|complete[d]?|end(?:ed)?|took|saved|saving|eta)\b")

# Phrases that name the activity of a clause or a label. They are matched against lower-case words, one space apart, so
# "ReadTimeout" and "read_timeout" are both "read timeout".
WAITING = (
    r"wait(?:s|ing|ed)?|awaiting|sleep(?:ing)?|poll(?:s|ing|ed)?|idle|idling|blocked|stuck|stalled|hung|hang|deadlock"
    r"|no (?:progress|response|new)|not (?:yet|ready|available)|checking (?:for|if|again|status)|nothing to do"
    r"|acquir\w++ (?:the )?lock|queue (?:is )?(?:empty|full)|connecting|rendezvous|barrier"
)
RETRYING = r"retr(?:y|ies|ying|ied)|reconnect\w*+|try(?:ing)? again|back(?:ing)? ?off|attempts?"
FAILING = (
    r"fail(?:s|ed|ing|ures?)?|errors?|errored|exceptions?|fatal|timed out|time ?outs?|unable to|could ?(?:not|n t)"
    r"|cannot|unreachable|unavailable|refused|denied|broken pipe|throttl\w++|slow ?down|too many requests"
    r"|rate (?:limit\w*+|exceeded)|connection (?:reset|lost|closed|aborted|broken|dropped)|(?:lost|no) connection"
    r"|out of memory|no space left|nccl warn"
)
MONITORING = (
    r"heart ?beats?|keep ?alive|watchdog|health(?:y| ?check)?|liveness|alive|monitor(?:ing)?|ping|nvidia smi|nccl info"
    r"|still (?:running|here|working|training|up|in progress)|gc"
)
LAUNCHING = r"start(?:ing|ed)?|begin(?:ning)?|launch(?:ing|ed)?|spawn(?:ing|ed)?|submitt(?:ing|ed)"
PROBES = r"health\w*+|metrics|ping|ready[zs]?|readiness|live(?:z|ness)?|heart.?beat|keep.?alive|stats|server.info"
