# shellcheck shell=bash disable=SC2016
# Moves a test into a network namespace of its own, in which all of these addresses are local.

if [[ ! ${IN_OWN_NETWORK:-} ]]; then
    cat >"$CASE/hosts" <<'END'
127.0.0.1 localhost alias.test
0.0.0.0 sneaky.example.test
198.18.7.7 vpn.test
203.0.113.1 allowed.test a.example.test deep.b.example.test example.test xn--bcher-kva.test
203.0.113.2 other.test staging
203.0.113.2 pypi.org files.pythonhosted.org registry.npmjs.org index.crates.io static.crates.io proxy.golang.org storage.googleapis.com
10.1.2.3 internal.test
END
    echo 'nameserver 127.0.0.1' >"$CASE/resolv.conf"
    # shellcheck disable=SC2093
    IN_OWN_NETWORK=1 exec unshare --map-current-user --keep-caps --net --mount sh -ec '
        mount --bind "$CASE/hosts" /etc/hosts
        test ! -e /etc/resolv.conf || mount --bind "$CASE/resolv.conf" /etc/resolv.conf
        rm "$HOME/.config/berth/berth.conf"
        ip link set lo up
        for address in 203.0.113.1 203.0.113.2 10.1.2.3 198.18.7.7; do ip address add $address dev lo; done
        echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
        exec setpriv --inh-caps -all --ambient-caps -all bash "$@"' sh "$0" "$@"
fi

start_servers() {
    mkdir -p "$CASE/www"
    echo served >"$CASE/www/file"
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
    openssl req -x509 "${key[@]}" -subj /CN=authority -addext keyUsage=keyCertSign -keyout "$CASE/ca.key" -out "$CASE/ca.pem" 2>/dev/null
    openssl req -x509 "${key[@]}" -subj /CN=server -CA "$CASE/ca.pem" -CAkey "$CASE/ca.key" -keyout "$CASE/server.key" -out "$CASE/server.pem" \
        -addext basicConstraints=CA:FALSE -addext "subjectAltName=DNS:allowed.test,DNS:other.test,DNS:outside.test$(awk '/pypi/ { for (i = 2; i <= NF; i++) printf ",DNS:%s", $i }' "$CASE/hosts")" 2>/dev/null
    export SSL_CERT_FILE=$CASE/ca.pem
    python3 "$SUPPORT/servers.py" "$CASE/www" &
    eventually test -s "$CASE/requests"
}
