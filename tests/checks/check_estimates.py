"""A benchmark of the verdict and of whatif, against the costs that measfs bench measures."""
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator

from estimate_cases import MODELS, SETS, Case, measured_cases
from rig import Json, Rig, print_table


@dataclass
class Guess:
    case: Case
    verdict: Json

    @property
    def error(self) -> float:
        return abs(self.verdict["cost"] - self.case.cost)

    @property
    def half_width(self) -> float:
        low, high = self.verdict["cost_range"]
        return (high - low) / 2

    @property
    def holds(self) -> bool:
        """An estimate is never negative, so a measured gain counts as no cost."""
        low, high = self.verdict["cost_range"]
        return low <= max(self.case.cost, 0) <= high

    @property
    def misleads(self) -> bool:
        return (self.verdict["crypto"] == "exposed" and self.case.cost < 0.03
                or self.verdict["crypto"] == "hidden" and self.case.cost > 0.15)


def whatif(rig: Rig, stats: Json, *flags: str) -> Json:
    path = rig.scratch / "stats.json"
    path.write_text(json.dumps(stats))
    return rig.measfs("whatif", path, "--json", *flags)


def guesses(rig: Rig, cases: list[Case]) -> Iterator[tuple[str, Guess]]:
    """Each estimate of each case that the runs of the same work allow, with its kind."""
    for case in cases:
        same_device = ["--device", case.device] if case.device in MODELS else []
        verdict = Guess(case, whatif(rig, case.encrypted, "--device", "tmpfs")["as_run"])
        yield "verdict", verdict
        yield f"verdict, {case.kind}", verdict
        yield "`whatif --cipher`, from plain files", Guess(
            case, whatif(rig, case.plain, "--cipher", case.cipher, *same_device)["verdict"])
        for other in cases:
            if other.work != case.work or other is case:
                continue
            if other.device == case.device:
                yield "`whatif --cipher`, from the other cipher", Guess(case, whatif(
                    rig, other.encrypted, "--cipher", case.cipher, *same_device)["verdict"])
            elif other.cipher == case.cipher and case.device in ("tmpfs", *MODELS):
                yield "`whatif --device`", Guess(
                    case, whatif(rig, other.encrypted, "--device", case.device)["verdict"])
                yield "`whatif` with both, from plain files", Guess(case, whatif(
                    rig, other.plain, "--device", case.device, "--cipher", case.cipher)["verdict"])


def summary(kind: str, found: list[Guess]) -> list[object]:
    decided = sum(guess.verdict["crypto"] != "inconclusive" for guess in found)
    return [kind, len(found), f"{100 * statistics.median(guess.error for guess in found):.1f}",
            f"{100 * statistics.median(guess.half_width for guess in found):.1f}",
            f"{sum(guess.holds for guess in found) / len(found):.1%}",
            f"{decided / len(found):.1%}", sum(guess.misleads for guess in found)]


def print_summary(labelled: Iterable[tuple[str, Guess]]) -> None:
    kinds: dict[str, list[Guess]] = {}
    for kind, guess in labelled:
        kinds.setdefault(kind, []).append(guess)
        if guess.misleads:
            print(f"misleading: {kind}: {guess.case.work}, {guess.case.device}, "
                  f"{guess.case.cipher}: measured {guess.case.cost:.1%} {guess.case.ci95}, "
                  f"estimated {guess.verdict['cost']:.1%}", file=sys.stderr)
    print_table(["estimate", "cases", "median error", "median half-width", "range holds",
                 "decided", "misleading"], (summary(*each) for each in kinds.items()))


def estimates(rig: Rig, name: str, directory: Path, keep: Path | None) -> None:
    """With `keep`, measurements are saved there, and are taken from there if it exists."""
    if keep and keep.exists():
        cases = [Case(**case) for case in json.loads(keep.read_text())]
    else:
        cases = []
        with tempfile.TemporaryDirectory(dir=directory) as place:
            Path(place).chmod(0o755)
            for case in measured_cases(rig, SETS[name], Path(place)):
                cases.append(case)
                if keep:
                    keep.write_text(json.dumps([vars(each) for each in cases]))
    widths = [case.half_width for case in cases]
    print(f"The measured costs have a median half-width of {100 * statistics.median(widths):.1f}.")
    print_summary(guesses(rig, cases))
