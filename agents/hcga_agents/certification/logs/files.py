"""Reading a log as its tool wrote it: a CSV, SB3's monitors and evaluations, or LeRobot's."""

import dataclasses
import json
import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcga_agents.certification.logs.csv_reader import read_csv
from hcga_agents.certification.logs.table import Declared, LogTable, heading, is_monitor

MAX_BYTES = 2**29
MAX_ROWS = 3_000_000
MAX_EVALUATION_BYTES = 2**25  # these are parsed whole

_LEROBOT = {"sum_rewards": "sum_reward", "max_rewards": "max_reward", "successes": "success"}


def read_log(path: str | os.PathLike[str], signals: Sequence[str], declared: Declared) -> LogTable:
    """Read a file, or a folder of monitor files, for constraints on `signals`."""
    path = Path(path)
    reader = {".npz": _read_evaluations, ".json": _read_eval_info}.get(path.suffix.lower())
    try:
        table = reader(path, declared) if reader else _read_csvs(path, signals, declared)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if len(table) > MAX_ROWS:
        raise ValueError(f"{path}: there are more episodes than the limit of {MAX_ROWS:,}")
    return dataclasses.replace(table, source=str(path))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"the log is larger than the limit of {limit // 2**20} MiB")


def _read_csvs(path: Path, signals: Sequence[str], declared: Declared) -> LogTable:
    files = sorted(path.glob("*monitor.csv")) if path.is_dir() else [path]
    if not files:
        raise ValueError("the folder has no *monitor.csv files: name the log's own file")
    _check_size(sum(file.stat().st_size for file in files), MAX_BYTES)
    frames: list[pd.DataFrame] = []
    comments = []
    for file in files:
        try:
            frame, comment = read_csv(file, signals, declared, MAX_ROWS, sum(map(len, frames)))
        except ValueError as error:
            raise ValueError(f"{file.name}: " * path.is_dir() + str(error)) from None
        frames.append(frame)
        comments.append(comment)
    if not any(map(len, frames)):
        raise ValueError("there is a header but no rows: no episode has finished")
    envs = {_env_and_copies(*each) for each in zip(comments, frames, strict=True)}
    copies = next(iter(envs))[1]
    if len(files) > 1:
        names = {tuple(frame.columns) for frame in frames}
        if len(envs) > 1 or len(names) > 1 or not is_monitor(names.pop()):
            raise ValueError("the files are not monitors of one env: give one run's files")
        if (declared.num_envs or copies or 1) > 1 or "copy" in frames[0]:
            raise ValueError(
                "a folder must hold a Monitor file for each env (--num-envs 1): give a vector "
                "env's file on its own"
            )
        frame = pd.concat([f.assign(copy=n) for n, f in enumerate(frames) if len(f)])
    table = LogTable.of(frame, declared, frame.index.to_numpy())
    return dataclasses.replace(table, copies=copies, files=[file.name for file in files])


def _env_and_copies(comment: str, frame: pd.DataFrame) -> tuple[str | None, int | None]:
    """Read a monitor's first line. `Monitor` names its env, where `VecMonitor` writes "None"."""
    named = re.search(r'"env_id": "(?!None")(.*?)"', comment)
    env = named[1] if named else None
    ours = re.search(r'"num_envs": ([1-9]\d{0,6})\b', comment)
    if ours and {"copy", "resets"} <= set(frame.columns):
        return env, int(ours[1])
    # An earlier SB3VecEnv named its env too, and is known by its columns.
    return env, 1 if env and not ours and "task_id" not in frame.columns else None


def _read_evaluations(path: Path, declared: Declared) -> LogTable:
    """Read one checkpoint of what SB3's `EvalCallback` saved."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_EVALUATION_BYTES:
            with np.load(path, allow_pickle=False) as saved:
                arrays = {name: np.asarray(saved[name]) for name in saved.files}
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, ValueError) as error:
        raise ValueError(f"this is not an archive of plain arrays: {error}") from None
    _check_size(size, MAX_EVALUATION_BYTES)
    steps, results = arrays.pop("timesteps", np.zeros(0)), arrays.get("results", np.zeros(0))
    if results.ndim != 2 or steps.shape != results.shape[:1] or not results.size:
        raise ValueError(
            "expected SB3's evaluations.npz, with timesteps[checkpoint] and "
            "results[checkpoint, episode]"
        )
    wanted = np.flatnonzero((steps == declared.checkpoint) | (declared.checkpoint is None))
    if len(wanted) != 1:
        raise ValueError(
            "each checkpoint is another policy: name one by its timesteps with --checkpoint "
            f"(checkpoint=), among {np.array2string(steps, threshold=8, max_line_width=999)}"
        )
    # `successes` skips the episodes that reported none, and then matches no others.
    frame = pd.DataFrame({k: v[wanted[0]] for k, v in arrays.items() if v.shape == results.shape})
    notes = [f"the checkpoint is that of {steps[wanted[0]]} timesteps"]
    if len(steps) > 1:
        notes += [
            f"δ is divided among the file's {len(steps):,} checkpoints, so any may be picked",
            "given that their results did not decide when training stopped",
        ]
    table = LogTable.of(frame.assign(**{"return": frame["results"]}), declared)
    return dataclasses.replace(table, notes=notes, candidates=len(steps), sampled=True)


def _read_eval_info(path: Path, declared: Declared) -> LogTable:
    """Read LeRobot's eval_info.json, which lists either episodes or tasks."""
    _check_size(path.stat().st_size, MAX_EVALUATION_BYTES)
    notes = []
    try:
        info = json.loads(path.read_bytes())
        if "per_task" in info:
            frame = _by_task(info["per_task"])
        else:
            frame = pd.DataFrame(info["per_episode"])
        frame["return"] = frame["sum_reward"]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"expected LeRobot's eval_info.json, with per_episode or per_task: {error!r:.120}"
        ) from None
    if "per_task" in info:
        declared = dataclasses.replace(declared, one_policy=True)
    if "per_task" in info and (tasks := frame["task"].nunique()) > 1:
        meanings = {
            "episode_ix": f"a draw is one seed played on all {tasks:,} tasks, and covers no others",
            "task": "given that the tasks were drawn at random, and their shared seeds link none",
        }
        if (column := heading(declared.draw_column)) not in meanings:
            raise ValueError(
                f"the {tasks:,} tasks share their seeds, so the episodes are not independent "
                "draws: say --draw-column episode_ix for a claim about these tasks, or "
                "--draw-column task if they were drawn at random from those you care about"
            )
        notes.append(meanings[column])
    table = LogTable.of(frame, declared)
    if table.has("seed") and len(table.text("seed")[0]) < len(table):
        raise ValueError("episodes share a seed, so they are not independent")
    return dataclasses.replace(table, notes=notes, sampled=True)


def _by_task(tasks: list[dict[str, Any]]) -> pd.DataFrame:
    rows = [
        (f"{task['task_group']}/{task['task_id']}", index, *values)
        for task in tasks
        for index, values in enumerate(zip(*(task["metrics"][k] for k in _LEROBOT), strict=True))
    ]
    frame = pd.DataFrame(rows, columns=["task", "episode_ix", *_LEROBOT.values()])
    if frame.duplicated(["task", "episode_ix"]).any():
        raise ValueError("a task is listed twice")
    return frame
