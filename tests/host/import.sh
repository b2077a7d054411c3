# shellcheck shell=bash disable=SC2016,SC2164,SC2317
# Importing images.

# shellcheck source=/dev/null
source "$SUPPORT/images.sh"

root_of() { snapshot "$STATE/images/$1/root"; }
nothing_is_left() { is "" ls -A "$STATE/images"; }
# tar_of FILE ENTRY...: each is NAME, NAME/, NAME@LINK or NAME=OTHER.
tar_of() {
    python3 - "$@" <<'END'
import io, re, sys, tarfile
with tarfile.open(sys.argv[1], "w") as tar:
    for entry in sys.argv[2:]:
        name, sign, other = re.match("([^@=]*)([@=]?)(.*)", entry).groups()
        info = tarfile.TarInfo(name)
        info.type = {"@": tarfile.SYMTYPE, "=": tarfile.LNKTYPE}.get(sign, tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE)
        info.linkname, info.mode, info.size = other, 0o4555, 5 * info.isfile()
        tar.addfile(info, io.BytesIO(b"text\n"))
END
}

test_every_format_gives_the_same_root() {
    make_oci
    berth image import "$CASE/oci" layout
    tar -C "$CASE/oci" -cf "$CASE/oci archive.tar" .
    skopeo --insecure-policy copy -q "oci:$CASE/oci:one" "docker-archive:$CASE/saved.tar:box:1"
    gzip -k "$CASE/saved.tar"
    tar -C "$STATE/images/layout/root" --zstd -cf ../root.tar.zst .
    berth image import "../oci archive.tar" archive
    berth image import ../saved.tar saved
    berth image import ../saved.tar.gz:box:1 tagged
    berth image import /dev/stdin piped < <(cat ../saved.tar)
    berth image import ../root.tar.zst plain
    berth image import <(cat ../root.tar.zst) substituted
    berth image import "oci:$CASE/oci:one" fetched
    for name in archive saved tagged piped plain substituted fetched; do is "$(root_of layout)" root_of $name; done
    is 'a b' berth run --image saved -- sh -c 'echo $FROM_IMAGE'
    is true jq 'length == 8 and all(.size > 1000000)' <(berth image ls --json)
    exits 0 berth image ls
    printed "^plain +[0-9.]+M +$CASE/root.tar.zst"
    refuses "named 'plain' exists" berth image import ../saved.tar plain
    umoci config --image "$CASE/oci:one" --tag two --config.env FROM_IMAGE=two
    refuses 'several images.* :one :two' berth image import ../oci either
    berth image import ../oci:two two
    is two berth run --image two -- sh -c 'echo $FROM_IMAGE'
    exits 0 script -qec 'berth image import ../saved.tar shown' /dev/null
    printed 'unpacking layer 2 of 2'
}

test_a_damaged_image_leaves_nothing() {
    make_oci
    skopeo --insecure-policy copy -q "oci:$CASE/oci:one" "docker-archive:$CASE/saved.tar"
    for blob in "$CASE"/oci/blobs/sha256/*; do
        echo >>"$blob"
        refuses 'does not match that digest' berth image import ../oci box
        truncate -s -1 "$blob"
    done
    sed 's/second/SECOND/' ../saved.tar >../changed.tar
    refuses 'does not match that digest' berth image import ../changed.tar box
    head -c 500000 ../saved.tar >../short.tar
    refuses 'cannot unpack the archive' berth image import ../short.tar box
    echo text >notes
    refuses 'no tar file' berth image import notes box
    tar -cf ../notes.tar notes
    refuses 'no OCI or Docker image' berth image import ../notes.tar box
    refuses 'No such file.*docker://' berth image import absent.tar box
    refuses 'from a tarball' berth image import ../bundle/rootfs box
    umoci config --image "$CASE/oci:one" --architecture s390x
    refuses 'not for linux/' berth image import ../oci box
    nothing_is_left

    mkfifo ../pipe
    berth image import ../pipe box &
    exec 8>../pipe
    head -c 500000 ../saved.tar >&8
    local builder parser
    builder=$(pgrep -P $!)
    parser=$(pgrep -P "$builder")
    kill -9 $!
    eventually all_dead "$builder" "$parser"
    is '[]' berth image ls --json
    berth image import ../saved.tar box
    is box ls -A "$STATE/images"
}

filters_of() { awk '/^Seccomp_filters:/ { print $2 }' "/proc/$1/status"; }

# tests/unit/confine.c shows what the filter refuses.
test_the_parser_is_confined() {
    mkdir -p root/bin
    head -c 1000000 /dev/urandom >root/bin/large
    tar -C root -cf root.tar .
    mkfifo ../pipe
    PRIVATE_TOKEN=hush exits 125 berth image import ../pipe box &
    exec 8>../pipe
    head -c 500000 root.tar >&8
    local builder parser
    builder=$(pgrep -P "$(pgrep -P $!)")
    parser=$(pgrep -P "$builder")
    is $(($(filters_of "$builder") + 1)) filters_of "$parser"
    matches "^$CASE/pipe /dev/null /dev/null socket:[^ ]*\$" sh -c "readlink /proc/$parser/fd/* | xargs"
    grep -qz '^PRIVATE_TOKEN=hush$' "/proc/$builder/environ"
    grep -qz '^PRIVATE_TOKEN=$' "/proc/$parser/environ"
    kill -KILL "$parser"
    wait $!
    says 'the parser crashed'
    nothing_is_left
}

test_files_keep_their_names_holes_and_times() {
    mkdir -p root/bin
    echo text >root/bin/grüße
    echo text >root/bin/$'not\xffutf8'
    truncate -s 50M root/bin/holes
    echo middle >>root/bin/holes
    truncate -s 100M root/bin/holes
    touch -d '2001-02-03 04:05:06.789' root/bin/holes
    tar -C root --format=pax --sparse -Jcf root.tar.xz .
    berth image import root.tar.xz box
    diff -r root "$STATE/images/box/root"
    is "$(stat -c '%s %y' root/bin/holes)" stat -c '%s %y' "$STATE/images/box/root/bin/holes"
    (($(stat -c %b "$STATE/images/box/root/bin/holes") < 1000))
}

test_layers_stay_inside_and_whiteouts_count() {
    mkdir "$CASE/outside"
    echo marker >"$CASE/outside/file"
    local image=(--image "$CASE/oci:one") before
    before=$(snapshot "$CASE/outside")
    tar_of ../1.tar bin/ "$CASE/outside/" ../../../up "out@$CASE/outside" out/file out/new "last@$CASE/outside/file" last \
        usr/lib/ lib@usr/lib lib/through opaque/old opaque/inner/old swapped/old
    tar_of ../2.tar out/.wh.file opaque/inner/new opaque/.wh..wh..opq opaque/new swapped hard=opaque/new same .wh.same
    tar_of ../3.tar "stolen=../../../../../../../../$CASE/outside/file"
    umoci init --layout "$CASE/oci"
    umoci new "${image[@]}"
    umoci raw add-layer "${image[@]}" ../1.tar
    umoci raw add-layer "${image[@]}" ../2.tar
    berth image import ../oci box
    cd "$STATE/images/box/root"
    same "$(printf './%s\n' hard last opaque/{inner/,}new same swapped "${CASE#/}/outside/new" up usr/lib/through | sort)" "$(find . -type f | sort)"
    is 555 stat -c %a up
    is "" find . -perm -4000
    umoci raw add-layer "${image[@]}" "$CASE/3.tar"
    refuses 'cannot make stolen' berth image import "$CASE/oci" thief
    is "$before" snapshot "$CASE/outside"
}

test_a_registrys_image_comes_through_skopeo() {
    make_oci
    python3 "$SUPPORT/registry.py" ../oci >../address &
    eventually test -s ../address
    local registry
    registry=$(cat ../address)
    exits 125 berth image import "$registry/team/box:one" box
    says 'skopeo: .*https:'
    mkdir -p ~/.config/containers
    printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' "$registry" >~/.config/containers/registries.conf
    exits 125 berth image import "$registry/team/box:two" box
    says 'skopeo: .*reading manifest two'
    nothing_is_left
    berth image import "$registry/team/box:one" short
    berth image import "docker://$registry/team/box:one" long
    berth image import ../oci layout
    for name in short long; do is "$(root_of layout)" root_of $name; done
    is 'a b' berth run --image short -- sh -c 'echo $FROM_IMAGE'
}

test_docker_save_of_several_images() {
    make_oci
    umoci config --image "$CASE/oci:one" --tag two --config.env FROM_IMAGE=two
    jq '.manifests[].annotations |= {"org.opencontainers.image.ref.name": "latest",
        "io.containerd.image.name": "docker.io/library/\(.["org.opencontainers.image.ref.name"]):latest"}' ../oci/index.json >../index
    mv ../index ../oci/index.json
    refuses 'several images.* :docker.io/library/one:latest :docker.io/library/two:latest' berth image import ../oci box
    berth image import ../oci:two box
    berth image import ../oci:one:latest other
    is $'two\na b' sh -c 'for name in box other; do berth run --image $name -- sh -c "echo \$FROM_IMAGE"; done'
}
