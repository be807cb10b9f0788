"""Tells the objects that show work from those that a tracker, monitor or logger writes on a timer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stallwatch.signals.listing import S3Object, digest

_TRACKER_FOLDER = re.compile(r"(^|/)\.?(wandb|mlruns|aim|neptune|comet\w*|clearml|swanlog|codecarbon|monitor\w*)/")
_LOG_FILE = re.compile(r"(\.(log|out|err|wandb|lock|pid)(\.\d+)?|(^|[/_.-])(logs?|stdout|stderr|heartbeat)\b[^/]*)$")
_WEIGHTS = re.compile(
    r"\.(pth?|ckpt|safetensors|bin|h(df)?5|keras|pkl|pickle|joblib|np[yz]|distcp|onnx|pb|params|msgpack|tar|zip|ubj)$"
    r"|(checkpoint|ckpt|model|weights|state|shard)[^/.]*$|\.(ckpt|data)-"
)
_NOTES = re.compile(r"\.(jsonl?|ya?ml|toml|cfg|ini|txt|md|[ct]sv|py|sh|html?|png|jpe?g|svg|gif|wav|mp4)$")
# XGBoost and LightGBM save a model as text.
_MODEL_AS_TEXT = re.compile(r"(?!.*(config|args|param|card|summary)).*(checkpoint|ckpt|model|state).*\.(json|txt)")
# A save is written under another name, or in another folder, and renamed once it is whole.
_UNFINISHED = re.compile(
    r"(^|[/_.-])(tmp|temp(orary)?(?![a-z]|[_=-]?\d\.\d)|incomplete|unfinished|in[_-]?progress|uploading)"
    r"|\.(part|partial|filepart|download|writing|saving|new|sw[op])(/|$|[.-][0-9a-f-]+$)|~$"
    # rsync, NFS and s3transfer add a random ending.
    r"|(^|/)\.([^/]+\.\w+\.\w{6}|nfs[0-9a-f]+)$|\.(pth?|ckpt|safetensors|bin)\.[0-9a-f]{8}$"
)
# What a crash, a profiler, a cache or our own marking leaves beside the checkpoints.
_BY_PRODUCT = re.compile(
    r"(^|/)(core([._-]([^/]*[._-])?\d+)?(\.(gz|zst|lz4))?|(nccl|comm_lib)_trace[^/]*)$|(^|/)(\.cache|__pycache__)/"
    r"|(^|/)stallwatch-mark-[^/]*$"
    r"|\.(core|dmp|nsys-rep|ncu-rep|qdrep|prof|xplane\.pb|(jsonl?|[ct]sv|txt|log)\.gz|sagemaker-uploaded)$"
)
# What a job prepares before it trains: tokenizers, vocabularies, cached datasets and its own arguments.
_INPUT = re.compile(
    r"\.(arrow|parquet|feather|tfrecords?(-[^/]*)?|rec(ordio)?|mds|lmdb|idx|cache|spm|tiktoken|vocab)$"
    r"|(^|/)(tokenizer|datasets?|cache|(hf|data|datasets?)[_-]cache|hf_home)/(?!.*(checkpoint|ckpt|step|epoch).*/)"
    r"|(^|[/_.-])(tokeni[sz]e[rd]|vocab(ulary)?|spiece|sentencepiece|spm|bpe|word2idx?|label_encoder|dataset|cached"
    r"|indexmap|text_document|training_args)(?![a-z])[^/]*$"
    r"|(^|/)([xy]_)?(train|val|valid|validation|test)\.(bin|np[yz])$"
)
# A tokenizer can itself be what is trained, and a run can be named after its data.
_SAVE_WORD = re.compile(r"checkpoint|ckpt|weights|(?<![a-z])(step|epoch|iter|best|last|latest)(?![a-z])")
_KEYS_REMEMBERED = 64
# A file that has changed this often is being kept up to date, not made.
_OFTEN = 3


@dataclass
class WrittenFiles:
    # How many versions of each of the latest keys have been seen.
    versions: dict[str, int]
    progress: list[float] = field(default_factory=list)
    doubt: list[float] = field(default_factory=list)
    # The part of the doubt that is in an experiment tracker's or a monitor's own folder.
    by_trackers: list[float] = field(default_factory=list)
    # Some of the progress is a file that was not there before.
    any_new: bool = False


def is_checkpoint(name: str, size: int) -> bool:
    """Formats are too many to list, so it is whatever is not known to be something else. `name` is below the prefix."""
    name = name.lower()
    if not size or "tfevents" in name or _is_logged(name) or _UNFINISHED.search(name) or _BY_PRODUCT.search(name):
        return False
    file = name.rpartition("/")[2]
    if _INPUT.search(name) and not _SAVE_WORD.search(file):
        return False
    return not _NOTES.search(name) or bool(_MODEL_AS_TEXT.fullmatch(file))


def _is_logged(name: str) -> bool:
    return bool(_TRACKER_FOLDER.search(name) or (_LOG_FILE.search(name) and not _WEIGHTS.search(name)))


def is_only_a_log(name: str) -> bool:
    """Trackers keep weights in their folders too."""
    return _is_logged(name) and not _WEIGHTS.search(name)


def grade_files(objects: Sequence[S3Object], prefix: str, versions: Mapping[str, int], *, tagged: bool) -> WrittenFiles:
    """In a prefix that the job's tag names, a file's changes are progress unless its name says that it is a log."""
    found = WrittenFiles(dict(versions))
    for item in sorted(objects, key=lambda item: item.modified):
        key, name = digest(item.key), item.key[len(prefix) :].lower()
        found.versions[key] = seen = min(found.versions.pop(key, 0) + 1, _OFTEN)
        named_by_tag = tagged and not prefix.endswith("/") and "/" not in name
        weights = _WEIGHTS.search(name) is not None
        if not named_by_tag and (_is_logged(name) or (seen == _OFTEN and not weights and not tagged)):
            found.doubt.append(item.modified)
            if _TRACKER_FOLDER.search(name) and not weights:
                found.by_trackers.append(item.modified)
        else:
            found.progress.append(item.modified)
            found.any_new |= seen == 1
    found.versions = dict(list(found.versions.items())[-_KEYS_REMEMBERED:])
    return found
