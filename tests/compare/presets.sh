# shellcheck shell=bash disable=SC2016
# A real install with each preset, from a mock that has the names and paths of the real registry.

# shellcheck source=tests/support/own-network.sh
source "$SUPPORT/own-network.sh"
WWW=$CASE/www

test_python() {
    start_servers
    mkdir -p "$WWW/simple/p" "$CASE/p-1.dist-info"
    (cd "$CASE" && echo 'print("installed")' >p.py && printf 'Metadata-Version: 2.1\nName: p\nVersion: 1\n' >p-1.dist-info/METADATA &&
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >p-1.dist-info/WHEEL && touch p-1.dist-info/RECORD &&
        python3 -m zipfile -c "$WWW/p-1-py3-none-any.whl" p.py p-1.dist-info)
    echo '<!DOCTYPE html><a href="https://files.pythonhosted.org/p-1-py3-none-any.whl">p</a>' >"$WWW/simple/p/index.html"
    is installed berth run --preset python -- sh -c 'python3 -m pip -q install --target by-pip p && python3 by-pip/p.py'
    [[ ${COMPARE_ALL:-} ]] || return 0
    PATH=$PATH:/opt/berth-compare/bin is installed berth run --preset python -- sh -c 'uv -q pip install --target by-uv p && python3 by-uv/p.py'
}

test_node() {
    start_servers
    mkdir "$CASE/package"
    echo '{"name": "p", "version": "1.0.0"}' >"$CASE/package/package.json"
    echo 'console.log("installed")' >"$CASE/package/index.js"
    tar -C "$CASE" -czf "$WWW/p.tgz" package
    jq '{name, "dist-tags": {latest: .version}, versions: {(.version): (. + {dist: {tarball: "https://registry.npmjs.org/p.tgz"}})}}' \
        "$CASE/package/package.json" >"$WWW/p"
    is installed berth run --preset node -- sh -c 'npm install -s --globalconfig /dev/null --no-audit p && node -r p -e 0'
}

# CI has neither toolchain.
test_rust_and_go() {
    [[ ${COMPARE_ALL:-} ]] || skip "./dev compare runs it"
    PATH=/opt/berth-compare/bin:$PATH
    start_servers
    mkdir -p "$CASE/p-1.0.0/src" "$WWW"/{1,crates/p/1.0.0,example.test/p/@v} "$CASE/example.test/p@v1.0.0"
    printf '[package]\nname = "p"\nversion = "1.0.0"\n' >"$CASE/p-1.0.0/Cargo.toml"
    touch "$CASE/p-1.0.0/src/lib.rs"
    tar -C "$CASE" -czf "$WWW/crates/p/1.0.0/download" p-1.0.0
    echo '{"dl": "https://static.crates.io/crates"}' >"$WWW/config.json"
    jq -cn --arg sum "$(sha256sum <"$WWW/crates/p/1.0.0/download" | cut -c1-64)" '{name: "p", vers: "1.0.0", deps: [], cksum: $sum, features: {}}' >"$WWW/1/p"
    berth run --preset rust -- sh -c 'cargo -q init --vcs none --name app && cargo -q add p && cargo -q check'

    echo 'module example.test/p' | tee "$WWW/example.test/p/@v/v1.0.0.mod" >"$CASE/example.test/p@v1.0.0/go.mod"
    echo '{"Version": "v1.0.0"}' >"$WWW/example.test/p/@v/v1.0.0.info"
    (cd "$CASE" && zip -q "$WWW/example.test/p/@v/v1.0.0.zip" example.test/p@v1.0.0/go.mod)
    berth run --preset go -e GONOSUMDB=example.test -- go mod download example.test/p@v1.0.0
    grep -q '^storage.googleapis.com GET' "$CASE/requests"
}
