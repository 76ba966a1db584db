"""A benchmark of the verdict and of whatif, against the costs that measfs cost measures."""
import contextlib
import itertools
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator

from programs import PROGRAMS, prepare_inputs
from rig import Json, Rig, cpu_hog, disk_hog, print_table, run

DEVICES = ["tmpfs", "loop", "hdd", "sata-ssd", "nvme"]
MODELS = DEVICES[2:]
CIPHERS = ["aes-256-gcm", "aes-256-xts"]

# Each set has other work. The rules were fitted to the first and the ranges to the second, so only
# the third says how well they hold.
SETS = {
    "tuning": ["seq-read", "seq-write", "rand-read", "rand-write", "metadata", "database",
               "mailserver", "webserver"],
    "ranges": ["seq-read --block-size 64k", "seq-write --block-size 256k --threads 2",
               "rand-read --threads 4", "rand-write --block-size 16k", "fileserver --size 16m",
               "seq-write --block-size 8k --sync each"],
    "fresh": ["seq-read --block-size 256k --threads 2", "seq-write --block-size 512k",
              "rand-read --block-size 8k", "rand-write --threads 2",
              "database --block-size 16k --threads 2", "mailserver --block-size 32k"],
}


@dataclass
class Case:
    work: str
    device: str
    cipher: str
    cost: float
    ci95: list[float]
    plain: Json  # each side's statistics
    encrypted: Json


@dataclass
class Guess:
    case: Case
    verdict: Json

    @property
    def error(self) -> float:
        return abs(self.verdict["cost"] - self.case.cost)

    @property
    def holds(self) -> bool:
        """An estimate is never negative, so a measured gain counts as no cost."""
        low, high = self.verdict["cost_range"]
        return low <= max(self.case.cost, 0) <= high

    @property
    def misleads(self) -> bool:
        return (self.verdict["crypto"] == "exposed" and self.case.cost < 0.03
                or self.verdict["crypto"] == "hidden" and self.case.cost > 0.15)


def measure(rig: Rig, place: Path, work: str, device: str, cipher: str, *flags: object) -> Case:
    model = ["--device", device] if device in MODELS else []
    report = rig.measfs("cost", place, "--cipher", cipher, *model, "--json", *flags)
    answer = report["comparisons"][0]
    plain, encrypted = (side["stats"] for side in report["sides"][:2])
    print(work, device, cipher, f"{answer['cost']:.1%}", file=sys.stderr)
    return Case(work, device, cipher, answer["cost"], answer["ci95"], plain, encrypted)


def cases_of(rig: Rig, name: str) -> Iterator[Case]:
    inputs = prepare_inputs(rig.scratch)
    for device in DEVICES:
        with rig.place_for(device) as place:
            seconds = ("--seconds", {"loop": 4, "hdd": 2}.get(device, 1.2))
            for work, cache, cipher in itertools.product(SETS[name], ("direct", "cold"), CIPHERS):
                yield measure(rig, place, f"{work} {cache}", device, cipher, *seconds, "--cache",
                              cache, "--size", "32m", "--workload", *work.split())
            for program in PROGRAMS[name] if device != "sata-ssd" else ():
                yield measure(rig, place, program.name, device, CIPHERS[0], *seconds,
                              *program.flags(inputs))


def cases_with_neighbours(rig: Rig) -> Iterator[Case]:
    for device, hog in (("loop", disk_hog), ("loop", cpu_hog), ("tmpfs", cpu_hog)):
        with contextlib.ExitStack() as stack:
            place = stack.enter_context(rig.place_for(device))
            stack.enter_context(hog(place))
            for work, cipher in itertools.product(("rand-read", "seq-read", "database"), CIPHERS):
                yield measure(rig, place, f"{work} beside {hog.__name__}", device, cipher,
                              "--seconds", 4, "--size", "32m", "--workload", work)


def whatif(rig: Rig, stats: Json, *flags: str) -> Json:
    path = rig.scratch / "stats.json"
    path.write_text(json.dumps(stats))
    return json.loads(run(rig.build / "measfs", "whatif", path, "--json", *flags))


def guesses(rig: Rig, cases: list[Case]) -> Iterator[tuple[str, Guess]]:
    """Each estimate of each case that the runs of the same work allow, with its kind."""
    speed = {"hdd": 0, "loop": 0, "sata-ssd": 1, "nvme": 2, "tmpfs": 2}
    for case in cases:
        same_device = ["--device", case.device] if case.device in MODELS else []
        verdict = whatif(rig, case.encrypted, "--device", "tmpfs")["as_run"]
        if "beside" in case.work:
            yield "verdict, beside a neighbour", Guess(case, verdict)
            continue
        is_program = not case.work.endswith(("direct", "cold"))
        yield f"verdict, {'programs' if is_program else 'built-in workloads'}", Guess(case, verdict)
        yield "`--cipher`, from plain files", Guess(
            case, whatif(rig, case.plain, "--cipher", case.cipher, *same_device)["verdict"])
        for other in cases:
            if other.work != case.work or other is case:
                continue
            if other.device == case.device:
                yield "`--cipher`, from the other cipher", Guess(case, whatif(
                    rig, other.encrypted, "--cipher", case.cipher, *same_device)["verdict"])
            elif other.cipher == case.cipher and case.device != "loop":
                way = "slower" if speed[case.device] < speed[other.device] else "faster or equal"
                yield f"`--device`, to a {way} one", Guess(
                    case, whatif(rig, other.encrypted, "--device", case.device)["verdict"])
                yield "both, from plain files", Guess(case, whatif(
                    rig, other.plain, "--device", case.device, "--cipher", case.cipher)["verdict"])


def summary(kind: str, found: list[Guess]) -> list[object]:
    errors = [100 * guess.error for guess in found]
    decided = sum(guess.verdict["crypto"] != "inconclusive" for guess in found)
    return [kind, len(found), f"{statistics.median(errors):.1f}", f"{max(errors):.0f}",
            f"{sum(guess.holds for guess in found) / len(found):.0%}",
            f"{decided / len(found):.0%}", sum(guess.misleads for guess in found)]


def print_summary(labelled: Iterable[tuple[str, Guess]]) -> None:
    kinds: dict[str, list[Guess]] = {}
    for kind, guess in labelled:
        kinds.setdefault(kind, []).append(guess)
        if guess.misleads:
            print(f"misleading: {kind}: {guess.case.work}, {guess.case.device}, "
                  f"{guess.case.cipher}: measured {guess.case.cost:.1%}, estimated "
                  f"{guess.verdict['cost']:.1%}", file=sys.stderr)
    print_table(["estimate", "cases", "median error", "worst", "range holds", "decided",
                 "misleading"],
                (summary(kind, kinds[kind]) for kind in sorted(kinds, reverse=True)))


def estimates(rig: Rig, name: str, keep: Path | None) -> None:
    """With `keep`, measurements are saved there, and are taken from there if it exists."""
    if keep and keep.exists():
        cases = [Case(**case) for case in json.loads(keep.read_text())]
    else:
        cases = [*cases_of(rig, name), *(cases_with_neighbours(rig) if name != "ranges" else ())]
    if keep:
        keep.write_text(json.dumps([vars(case) for case in cases]))
    print_summary(guesses(rig, cases))
