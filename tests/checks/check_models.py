"""A kernel scheme on each kind of device, and how near an image comes to its model's speed."""
from pathlib import Path

from check_paired import answer_in_percent
from rig import Json, Rig, print_table


def print_devices(rig: Rig, directory: Path, scheme: str, *flags: object) -> None:
    def row(found: Json) -> list[object]:
        rated = found.get("model_throughput")
        return [found["target"], found["label"], f"{found['baseline_throughput']:,.0f}",
                f"{found['baseline_throughput'] / rated:.0%}" if rated else "",
                answer_in_percent(found), found["crypto"]]

    answers = rig.measfs("cost", directory, "--with", scheme, "--json", *flags)["comparisons"]
    print_table(["device", "workload", "unencrypted", "of the model's", f"cost of {scheme}",
                 "verdict"], map(row, answers))


def models(rig: Rig, directory: Path) -> None:
    print_devices(rig, directory, "fscrypt", "--device=hdd,here,nvme,tmpfs", "--workload=rand-read")
    print_devices(rig, directory, "fscrypt", "--device=hdd,sata-ssd,nvme",
                  "--workload=seq-read,seq-write")


def luks_on_models(rig: Rig, directory: Path) -> None:
    """It is small enough for an emulator, whose figures say nothing about LUKS itself."""
    print_devices(rig, directory, "luks", "--device=hdd,here,nvme,tmpfs", "--workload=rand-read",
                  "--threads=1", "--size=8m", "--seconds=5")
