# shellcheck shell=bash
# Makes images for tests, in $CASE.

make_root() {
    mkdir -p "$1"/{bin,etc,usr/share/old}
    cp "$(command -v busybox)" "$1/bin"
    for name in sh cat ls id mkdir chown chmod tar touch rm stat env test; do ln -s busybox "$1/bin/$name"; done
    echo 'root:x:0:0::/root:/bin/sh' >"$1/etc/passwd"
    echo first | tee "$1/etc/kept" "$1/etc/removed" >"$1/usr/share/old/file"
}

# $CASE/oci, with the tag "one" and two layers.
make_oci() {
    local image=(--image "$CASE/oci:one")
    umoci init --layout "$CASE/oci"
    umoci new "${image[@]}"
    umoci unpack --rootless "${image[@]}" "$CASE/bundle"
    make_root "$CASE/bundle/rootfs"
    umoci repack --refresh-bundle "${image[@]}" "$CASE/bundle"
    rm -r "$CASE/bundle/rootfs"/{etc/removed,usr/share/old}
    echo second >"$CASE/bundle/rootfs/etc/añadido"
    umoci repack "${image[@]}" "$CASE/bundle"
    umoci config "${image[@]}" --config.env 'FROM_IMAGE=a b' --config.env PATH=/bin
    umoci gc --layout "$CASE/oci"
}
