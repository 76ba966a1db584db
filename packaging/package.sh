#!/bin/bash
# Makes a source archive of the tracked files, and from that archive a .deb for this system.
# DEBFULLNAME and DEBEMAIL name the package's maintainer; by default, whoever runs this.
# usage: package.sh OUTPUT_DIRECTORY
set -euo pipefail
umask 022

mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build)
name=measfs-$version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

list_sources() {
    if [[ -e .git ]]; then
        git ls-files -z
    else
        find . \( -path './build*' -o -name __pycache__ \) -prune -o -type f -printf '%P\0'
    fi
}

list_sources | sort -z | tar --null -T - --transform "s,^,$name/,S" --owner=0 --group=0 -czf "$work/$name.tar.gz"
cd "$work"
tar -xf "$name.tar.gz"
{
    meson setup build "$name" --prefix=/usr --strip -Dtests=disabled -Dbpf=enabled -Dc_args=-D_FORTIFY_SOURCE=2 \
        -Dc_link_args=-Wl,-z,relro,-z,now &&
        meson install -C build --destdir "$work/root"
} >log 2>&1 || { cat log >&2 && exit 1; }
gzip -9n root/usr/share/man/man?/*

# dpkg-shlibdeps insists on this file, and needs nothing from it.
mkdir debian root/DEBIAN
touch debian/control
libraries=$(dpkg-shlibdeps -O root/usr/bin/*)
architecture=$(dpkg --print-architecture)
control=$(<"$name/packaging/control.in")
control=${control/@VERSION@/"$version"}
control=${control/@ARCHITECTURE@/"$architecture"}
control=${control/@MAINTAINER@/"${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@localhost}>"}
control=${control/@SIZE@/"$(du -sk root | cut -f1)"}
echo "${control/@LIBRARIES@/"${libraries#shlibs:Depends=}"}" >root/DEBIAN/control
dpkg-deb --root-owner-group --build root "measfs_${version}_$architecture.deb" >/dev/null

for file in "$name.tar.gz" ./*.deb; do
    mv "$file" "$out"
    echo "$out/${file#./}"
done
