"""Sets each finding's saving against what its fix saved without a profiler."""

import json
import statistics

import msgspec
import pyarrow.compute as pc

from benchmarks.advice.fixes import FINDINGS, pairs, variants
from warptrace.analyzer import Session
from warptrace.opening import open_stored
from warptrace.store.folders import create_session
from warptrace.store.writer import SessionWriter

MODES = ("plain", "shapes")
LARGE_PERCENT = 10


def cut(parent, turn):
    """A session of one turn's timed steps, as if the variant had been recorded alone."""
    home = parent / "variants" / f"{turn['program']}-{turn['variant']}-{turn['mode']}"
    if not home.exists():
        stored = open_stored(next((parent / turn["folder"]).iterdir()))
        writer = SessionWriter(create_session(home, turn["program"], "trace", settings=stored.info.settings))
        untimed = {"start_ns": None, "end_ns": None}
        writer.manifest.processes += [msgspec.structs.replace(each, **untimed) for each in stored.processes]
        writer.manifest.devices += stored.devices
        for part in (part for manifest in stored.manifests for part in manifest.parts):
            rows = stored.read_part(part)
            if "start_ns" in rows.column_names:
                starts = pc.field("start_ns")
                rows = rows.filter((starts >= turn["start_ns"]) & (starts <= turn["end_ns"]))
            writer.append(part.table, rows)
        writer.commit(finished=True)
    return Session(next(home.iterdir()))


class Results:
    def __init__(self, parent):
        turns = [json.loads(line) for line in (parent / "turns.jsonl").read_text().splitlines()]
        self._times, self._diagnoses = {}, {}
        for turn in sorted((each for each in turns if "end_ns" in each), key=lambda each: each["step_ms"]):
            key = turn["program"], turn["variant"]
            if turn["mode"] == "none":
                self._times.setdefault(key, []).append(turn["step_ms"])
            elif (*key, turn["mode"]) not in self._diagnoses:
                self._diagnoses[(*key, turn["mode"])] = cut(parent, turn).diagnosis()

    def step_ms(self, program, variant):
        """The least, as of the recordings, since whatever else the machine does only adds to it."""
        return min(self._times.get((program, variant), ()), default=None)

    def claims(self, program, variant, mode):
        """Each finding's saving in percent, or None without a recording."""
        diagnosis = self._diagnoses.get((program, variant, mode))
        return diagnosis and {each.kind: each.saving_percent for each in diagnosis.findings}


def cell(claims, kind):
    return "" if claims is None else f"{claims[kind]:.0f}%" if kind in claims else "not named"


def table(parent, programs):
    results, judged = Results(parent), {mode: [] for mode in MODES}
    print("| Program | Has | Fix | ms a step | Saved | Predicted | With shapes |\n" + "|---" * 7 + "|")
    for program in programs:
        for before, fix, after in pairs(program):
            old, new = results.step_ms(program, before), results.step_ms(program, after)
            if not (old and new):
                print(f"| {program} | {before} | {fix} | not measured | | | |")
                continue
            saved, claims = 100 * (1 - new / old), [results.claims(program, before, mode) for mode in MODES]
            cells = " | ".join(cell(each, FINDINGS[fix]) for each in claims)
            print(f"| {program} | {before} | {fix} | {old:.1f} to {new:.1f} | {saved:.0f}% | {cells} |")
            for mode, each in zip(MODES, claims, strict=True):
                judged[mode] += [(saved, each.get(FINDINGS[fix]))] if each is not None else []
    for mode, rows in judged.items():
        large = [(saved, claim) for saved, claim in rows if saved >= LARGE_PERCENT]
        errors = [abs(claim / saved - 1) for saved, claim in large if claim is not None]
        false = sum(claim >= LARGE_PERCENT and saved < claim / 3 for saved, claim in rows if claim)
        if errors:
            print(
                f"\n{mode}: {len(errors)} of {len(large)} fixes that save {LARGE_PERCENT}% are named, "
                f"{sum(each <= 0.25 for each in errors)} of them within 25% (median error "
                f"{statistics.median(errors):.0%}). {false} false claims."
            )
    print(f"\nClaims of {LARGE_PERCENT}% or more for a fix that the program already has:")
    for program in programs:
        for variant, mode in ((variant, mode) for variant in variants(program) for mode in MODES):
            claims = results.claims(program, variant, mode) or {}
            for kind in (FINDINGS.get(fix) for fix in variant.split("+")):
                if claims.get(kind, 0) >= LARGE_PERCENT:
                    print(f"{program}, {variant}, {mode}: {kind} {claims[kind]:.0f}%")
