"""The .deb and a build from a clone, each used outside the checkout as a normal user."""
import os

import pytest

from harness import NOBODY, PROJECT, run

pytestmark = [pytest.mark.heavy, pytest.mark.root]

DAILY_USE = """set -e
    mkdir data mnt
    mount.measfs data mnt
    echo attack at dawn >mnt/f
    setfattr -n user.measfs.encrypt -v 1 mnt/f
    grep -q attack mnt/f
    if grep -q attack data/f; then exit 1; fi
    measfs stats mnt | grep -q setxattr
    fusermount3 -u mnt
    measfs bench --workload seq-read --target nvme --size 4m --runs 2 --duration 0.05 --out results
    test -s results/report.html
    measfs cost data --workload rand-read --size 1m --seconds 0.1 | grep -q 'encrypted, gcm'
    measfs --version"""

# The system's folders get a layer of their own, which goes away with the namespace.
INSTALL = """set -e
    for folder in usr etc var; do
        mkdir -p layers/$folder layers/$folder.work
        mount -t overlay -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work \\
            overlay /$folder
    done
    dpkg --path-include '/usr/share/*' --no-triggers -i packages/*.deb
    ls /usr/share/man/man1/measfs.1.gz /usr/share/man/man8/mount.measfs.8.gz \\
        /usr/share/man/man8/umount.measfs.8.gz /sbin/umount.measfs \\
        /usr/share/bash-completion/completions/mount.measfs /usr/share/doc/measfs/docs/cost.md
    (cd "$HOME" && setpriv --reuid $0 --regid $0 --clear-groups sh -c "$1")

    test ! -e /sbin/umount.fuse
    mount -t measfs source mnt; echo text >mnt/f; mount --bind -o X-mount.mkdir mnt bound
    umount "$PWD/mnt" 2>&1 | grep 'still mounted elsewhere' >&2; umount bound
    echo "$PWD/source $PWD/mnt measfs nofail,ro 0 0" >>/etc/fstab
    mount "$PWD/mnt"; cat mnt/f; umount mnt
    dpkg --no-triggers -r measfs >/dev/null; test ! -e /usr/bin/measfs"""


def test_the_package_and_a_clone_of_its_source(lab):
    def as_nobody(name):
        os.chown(lab.directory(name), NOBODY, NOBODY)
        return {"HOME": str(lab.path / name),
                "PATH": f"{lab.path / name}/.local/bin:/usr/bin:/usr/sbin"}

    archive, _ = run(PROJECT / "packaging/package.sh", "packages").stdout.split()
    version = archive.rsplit("measfs-", 1)[1].removesuffix(".tar.gz")
    output = run("unshare", "-m", "sh", "-c", INSTALL, NOBODY, DAILY_USE,
                 env=as_nobody("one")).stdout
    assert output.endswith(f"measfs {version}\ntext\n")

    environment = as_nobody("two")
    script = f"""set -e
        tar -xf {archive}
        git -C measfs-* init -q
        git -C measfs-* add .
        git -C measfs-* -c user.name=test -c user.email=test@localhost commit -qm test
        git clone -q file://$PWD/measfs-{version} clone
        meson setup clone/build clone --prefix ~/.local -Dtests=disabled -Doptimization=0
        meson install -C clone/build
        rm -rf clone
        ls ~/.local/share/man/man1/measfs.1 ~/.local/share/bash-completion/completions/measfs
        {DAILY_USE}"""
    assert run("sh", "-c", script, user=NOBODY, group=NOBODY, extra_groups=[], env=environment,
               cwd=environment["HOME"]).stdout.endswith(f"measfs {version}\n")
