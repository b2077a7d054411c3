# shellcheck shell=bash disable=SC2016
# Commands on an imported userland, and as root.

# shellcheck source=/dev/null
source "$SUPPORT/images.sh"

test_an_image_has_its_environment_and_a_layer_for_each_workspace() {
    make_oci
    berth image import "$CASE/oci" box
    local before
    before=$(snapshot "$STATE/images")
    echo needle >file
    is 'a b /bin second needle' berth run --image box -- sh -c 'test ! -e /usr/bin/env -a ! -e /etc/removed -a ! -e /usr/share/old &&
        touch /from-run && echo $FROM_IMAGE $PATH $(cat /etc/añadido file)'
    is '[]' berth ls --json
    berth create w --image box -v . -v .:/opt/deep/work:ro
    inside 'test ! -e /from-run -a -e /opt/deep/work/file && mkdir /app && echo changed >/etc/kept && rm /etc/añadido'
    inside 'cd /bin; busybox ln busybox old && rm old'
    is "$(id -u) $(inside 'echo $USER')" inside 'echo $(id -u) $(id -un)'
    is file:1:needle berth fs grep w needle
    echo granted >"$CASE/granted"
    is granted berth exec w --allow-read "$CASE/granted" -- cat "$CASE/granted"
    # What berth writes at each start goes to no file that a command has pointed it at.
    echo marker >"$CASE/marker"
    inside "rm /etc/hosts /etc/passwd; busybox ln -s $CASE/marker /etc/hosts; busybox ln -s $CASE/marker /etc/passwd"
    berth stop w
    berth start w --backend namespace
    is changed inside 'test -d /app -a ! -e /etc/añadido && ! busybox grep -q marker /etc/passwd && cat /etc/kept'
    is marker cat "$CASE/marker"
    refuses "in use by workspace 'w'" berth image rm box
    is "$before" snapshot "$STATE/images"
    berth rm w
    berth image rm box
    refuses "no image named 'box'" berth run --image box -- true
    is '[]' berth ls --json
}

test_root_can_install_and_gains_nothing() {
    make_root "$CASE/root"
    mkdir -p .git "$CASE/package/usr/bin"
    echo installed >"$CASE/package/usr/bin/tool"
    tar -C "$CASE/package" --owner 12 --group 34 -cf package.tar usr
    tar -C "$CASE/root" -czf "$CASE/root.tgz" .
    berth image import "$CASE/root.tgz" box
    berth create w --image box
    is '0 0 root' berth exec w --root -- sh -ec 'tar -C / -xpf package.tar; chown 5:5 /usr/bin/tool; touch made; chmod u+s made
        chmod 440 /etc/kept; echo more >>/etc/kept
        if touch .git/hook 2>/dev/null; then echo wrote a hook; fi; test ! -u made; echo $(id -u) $(stat -c %u made) $USER'
    is installed inside 'cat /usr/bin/tool'
    is "$(id -u) 644" stat -c '%u %a' made
    echo marker >shown
    is $'root\nmarker\n0000000000000000\n0000000000000002' berth run --root -v .:ro --hide package.tar -- sh -c 'exec 2>/dev/null
        whoami; cat shown package.tar /proc/1/environ /proc/1/mem
        for path in x /usr/x; do touch $path && echo wrote $path; done
        touch /tmp/x && unshare --version >/dev/null || echo the probes do not work
        unshare -m true && echo unshared
        grep ^Cap /proc/self/status | cut -f2 | sort -u'
}

test_an_image_with_links_for_folders_and_a_home_of_its_own() {
    make_oci
    local root=$CASE/linked/rootfs image=(--image "$CASE/oci:one")
    umoci unpack --rootless "${image[@]}" "$CASE/linked"
    mkdir -p "$root"/var/{home/dev,roothome/.tool/bin} "$root/tmp"
    echo kept >"$root/var/home/dev/file"
    echo tool >"$root/var/roothome/.tool/settings"
    ln -s var/home "$root/home"
    ln -s var/roothome "$root/root"
    ln -s ../tmp "$root/var/tmp"
    umoci repack "${image[@]}" "$CASE/linked"
    umoci config "${image[@]}" --config.env PATH=/root/.tool/bin:/bin
    berth image import "$CASE/oci" box
    echo shared >file
    is $'kept\nkept\nshared\ntool' berth run --image box -v .:/home/me/app -- sh -c 'cat /home/dev/file /var/home/dev/file /home/me/app/file ~/.tool/settings'
    is /tmp berth run --image box -e HOME=/tmp -- sh -c 'echo $HOME'
}
