# shellcheck shell=bash disable=SC2016
# The allowlist.

# shellcheck source=tests/support/own-network.sh
source "$SUPPORT/own-network.sh"

was_asked() { grep -qE "$1" "$CASE/requests"; }
never_asked() { exits 1 was_asked "$1"; }
verdicts() { berth log w --json | jq -r 'select(.event == "network") | "\(.verdict) \(.host) \(.port)"' | uniq; }
# The HTTP status of each URL, with these options of curl.
statuses() { berth exec w -- sh -fc 'options=$1; shift; for url; do curl -sm 60 -o /dev/null -w "%{http_code}\n" $options "$url"; done | xargs' sh "$@"; }
DIRECT='--noproxy * -g'

test_without_rules_there_is_no_way_out() {
    start_servers
    berth create w
    is '403 000 000' statuses '' http://allowed.test/ https://allowed.test/ http://localhost:8080/
    is '000 000' statuses "$DIRECT" http://allowed.test/ http://203.0.113.1/
    exits 0 inside 'curl -si http://allowed.test/'
    printed '^HTTP/1.1 403 .*blocked-by-allowlist'
    printed 'allowed.test:80 is not allowed; allow it with --allow-host allowed.test:80$'
    is ready cat "$CASE/requests"
    exits 7 script -qec 'berth exec w -- sh -c "curl -s https://other.test; getent hosts secret.test; exit 7"' /dev/null
    printed 'berth: .*other.test:443.*--allow-host other.test:443'
    printed 'berth: .*--allow-host secret.test'
    never_asked dns
    berth allow w secret.test
    is 502 statuses '' http://secret.test/
    was_asked '^dns .*secret'
}

test_every_way_in_gets_the_same_verdict() {
    start_servers
    berth create w --allow-host allowed.test
    local urls=({http,https}://{allowed,other}.test/file http://allowed.test:8080/file)
    is '200 403 200 000 200' statuses '' "${urls[@]}"
    is '200 000 200 000 200' statuses '--proxytunnel' "${urls[@]}"
    is '200 000 200 000 200' statuses "-x $(inside 'echo $SOCKS_PROXY')" "${urls[@]}"
    is '200 000 200 000 200' statuses "$DIRECT" "${urls[@]}"
    # The server speaks first, and the client's end of writing arrives.
    is $'hello\nechoed' inside 'echo echoed | busybox nc allowed.test 7000'
    never_asked other
    is $'allowed allowed.test 80\nrefused other.test 80\nallowed allowed.test 443\nrefused other.test 443' sed -n 1,4p <(verdicts)
}

test_forms_of_rules() {
    start_servers
    berth create w --allow-host '*.Example.TEST.' --allow-host 'bücher.test:8080' --allow-host 203.0.113.2:8080 --allow-host http://ALLOWED.test/
    local urls=(http://{A.example.test.,deep.b.example.test,xn--bcher-kva.test:8080,203.0.113.2:8080,allowed.test}/)
    is '200 200 200 200 200' statuses '' "${urls[@]}"
    is '200 200 200 200 200' statuses "$DIRECT" "${urls[@]}"
    urls=(http://{example.test,xn--bcher-kva.test,203.0.113.2,other.test:8080,allowed.test:8080}/)
    is '403 403 403 403 403' statuses '' "${urls[@]}"
    is '000 403 403 000 403' statuses "$DIRECT" "${urls[@]}"
    refuses 'write other.test:443$' berth allow w https://other.test/simple/
    refuses 'is not one HOST' berth allow w 'a.test,b.test'
}

test_private_addresses_need_a_rule_of_their_own() {
    start_servers
    berth create w --allow-host '*' --allow-host internal.test --allow-host '*.example.test'
    local private=(http://{internal.test,sneaky.example.test,10.1.2.3,localhost,127.0.0.1,0x7f.1,2130706433,0.0.0.0,'[::1]','[::ffff:10.1.2.3]'}:8080/)
    is '200 403 403 403 403 403 403 403 403 403 403' statuses '-g --noproxy nothing' http://other.test/ "${private[@]}"
    is '200 403 403 403' statuses "$DIRECT" http://203.0.113.2/ "${private[@]:0:3}"
    never_asked :8080
    exits 0 inside 'curl -s http://internal.test/'
    printed 'has a private address; allow it with --allow-host private:internal.test:80$'
    berth allow w private:internal.test
    is '200 403 403' statuses '' "${private[@]:0:3}"
    refuses 'wildcard never' berth allow w 'private:*.test'
}

test_one_service_on_the_hosts_loopback() {
    start_servers
    echo inner >file
    berth create w --allow-host localhost:8080
    berth exec w -d -- busybox httpd -f -p 127.0.0.1:9000
    is '200 200 000' statuses '' http://{localhost:8080,127.0.0.1:8080,localhost:80}/
    is 403 statuses '--noproxy nothing' http://localhost:80/
    berth deny w localhost:8080
    is 000 statuses '' http://localhost:8080/
    berth allow w localhost
    eventually inside 'curl -sf http://127.0.0.1:9000/file >/dev/null'
    is $'served\ninner' inside 'curl -s http://localhost/file http://localhost:9000/file'
}

test_deny_closes_open_connections_and_lasts() {
    start_servers
    berth create w
    berth allow w '*.example.test'
    local name pids=()
    for name in a deep.b; do
        berth exec w -- bash -c "exec 3<>/dev/tcp/$name.example.test/7000; cat <&3 >heard-$name" 2>/dev/null &
        pids+=($!)
        eventually test -s "heard-$name"
    done
    berth deny w a.example.test
    eventually all_dead "${pids[0]}"
    not all_dead "${pids[1]}"
    is '403 200' statuses '' http://{a,deep.b}.example.test/
    berth stop w
    is '403 200' statuses '' http://{a,deep.b}.example.test/
    berth deny w '*'
    is '[]' field '.hosts | tojson'
}

test_a_host_for_one_command_alone() {
    start_servers
    berth create w --allow-host allowed.test
    berth exec w --allow-host other.test -- sh -c 'curl -s http://allowed.test/file http://other.test/file; curl -s --noproxy "*" http://other.test/file
        touch holding; until test -e go; do sleep 0.1; done' >"$CASE/got" &
    eventually test -e holding
    is 403 statuses '' http://other.test/
    is 000 statuses "$DIRECT" http://other.test/
    touch go
    wait $!
    is $'served\nserved\nserved' cat "$CASE/got"
    is 403 statuses '' http://other.test/
}

test_bodies_pass_whole_and_a_connection_serves_one_host() {
    start_servers
    head -c 5000000 /dev/urandom >data
    berth create w --allow-host allowed.test
    inside 'for options in "" "-H Transfer-Encoding:chunked" "--noproxy allowed.test"; do
        curl -s $options --data-binary @data http://allowed.test/ | cmp - data || exit; done'
    exits 0 inside 'printf "GET http://allowed.test/file HTTP/1.1\r\nHost: forged.test\r\n\r\nGET http://other.test/file HTTP/1.1\r\n\r\n" | busybox nc 127.0.0.1 61080'
    printed '^served'
    never_asked 'forged|other'
    exits 0 inside '{ printf "GET http://allowed.test/ HTTP/1.1\r\nX: "; head -c 70000 /dev/zero | tr "\0" x; } | busybox nc 127.0.0.1 61080'
    printed '^HTTP/1.1 400'
}

# For each way out and each ending: curl's status, and the size of the body that it got.
downloads() {
    inside 'for options in "" --proxytunnel "-x $SOCKS_PROXY" "--noproxy allowed.test"; do
        curl -sm 60 -o /tmp/body $options http://allowed.test:7003/'"$1"'; echo $? $(wc -c </tmp/body); done | xargs'
}
endings_heard() { [[ $(grep -c "^$1" "$CASE/requests") == "$2" ]]; }

test_a_servers_reset_arrives_after_its_bytes() {
    start_servers
    exits 56 curl -s -o "$CASE/body" http://allowed.test:7003/cut
    is 3000000 stat -c %s "$CASE/body"
    berth create w --allow-host allowed.test --allow-host localhost:7003
    is '56 3000000 56 3000000 56 3000000 56 3000000' downloads cut
    is '0 3000000 0 3000000 0 3000000 0 3000000' downloads whole
    exits 56 inside 'curl -s -o /dev/null http://localhost:7003/cut'
    # A port at which nothing listens.
    exits 1 inside 'bash -c "cat </dev/tcp/allowed.test/7999"'
    says 'reset by peer'
}

test_a_commands_reset_arrives_after_its_bytes() {
    start_servers
    cp "$SUPPORT/endings.py" .
    berth create w --allow-host allowed.test
    inside 'python3 endings.py upload allowed.test 7002'
    eventually endings_heard received 8
    is '4 ended 4 reset' xargs <<<"$(awk '/^received/ && $2 >= 3000000 { print $3 }' "$CASE/requests" | sort | uniq -c)"
}

test_a_reset_crosses_a_published_port() {
    cp "$SUPPORT/endings.py" .
    berth create w -p 18000:9000
    berth exec w -- python3 endings.py serve 9000 >"$CASE/heard" &
    eventually test -s "$CASE/heard"
    is $'3000000 reset\n3000000 ended' python3 endings.py visit 18000
    wait $!
    is $'ready\n3000000 reset\n3000000 ended' cat "$CASE/heard"
}

# cut_off COUNT COMMAND...: runs it during a download, which must then fail at both ends.
cut_off() {
    rm -f body
    exits 56 inside 'curl -sN -o body http://allowed.test:7003/open' &
    eventually sh -c 'test -e body && test $(stat -c %s body) = 3000000'
    "${@:2}"
    wait $!
    eventually endings_heard 'waited 0 reset' "$1"
}
kill_below_keeper() { kill -KILL "$(find_below "$(field .pid)" "$1")"; }

test_a_download_that_berth_cuts_off_fails() {
    start_servers
    berth create w --allow-host allowed.test
    cut_off 1 kill_below_keeper berth-proxy
    cut_off 2 kill_below_keeper berth-resolver
    cut_off 3 berth deny w allowed.test
}

filters_of() { awk '/^Seccomp_filters:/ { print $2 }' "/proc/$1/status"; }

# tests/unit/confine.c shows what these filters refuse.
test_the_proxy_is_confined_and_still_resolves() {
    start_servers
    PRIVATE_TOKEN=hush berth create w --allow-host '*.test'
    is '200 502' statuses '' http://{allowed,new}.test/
    local keeper name pid
    keeper=$(field .pid)
    for name in berth-proxy berth-resolver; do
        pid=$(find_below "$keeper" $name)
        is $(($(filters_of "$keeper") + 1)) filters_of "$pid"
        grep -qz '^PRIVATE_TOKEN=$' "/proc/$pid/environ"
    done
    echo 'nameserver 127.0.0.2' >"$CASE/resolv.conf"
    is 200 statuses '' http://new.test/
}

test_a_name_without_a_dot_must_be_marked_private() {
    start_servers
    refuses "'staging' has no dot.* private:staging for" berth run --allow-host staging -- true
    berth create w --allow-host other.test
    refuses 'private:staging:80 for' berth allow w staging:80
    exits 0 inside 'curl -s http://staging/file'
    printed 'staging:80 is not allowed; allow it with --allow-host private:staging:80$'
    berth allow w private:staging:80
    is served inside 'curl -s http://staging/file'
    # As an earlier release stored it.
    berth stop w
    grep -rlF private:staging "$STATE/workspaces/w" | xargs sed -i s/private:staging/staging/
    is '["other.test","staging:80"]' field '.hosts | tojson'
    is '200 200' statuses '' http://{staging,other.test}/
    berth deny w staging
    is '403 200' statuses '' http://{staging,other.test}/
}

test_a_flood_of_connections_costs_only_the_surplus() {
    start_servers
    berth create w --allow-host allowed.test
    inside 'bash -c "for _ in {1..800}; do exec {fd}<>/dev/tcp/127.0.0.1/61080; done; sleep 1"'
    eventually inside 'curl -sf http://allowed.test/file >/dev/null'
}

has_counted() { [[ $(grep -c '^counted' "$CASE/requests") == "$1" ]]; }

test_what_a_command_sends_last_arrives() {
    start_servers
    local send=(bash -c 'head -c 12000000 /dev/zero >/dev/tcp/allowed.test/7001; echo x >/dev/tcp/allowed.test/7001')
    exits 0 berth run --allow-host allowed.test -- "${send[@]}"
    is "" cat "$CASE/err"
    berth create w
    berth exec w --allow-host allowed.test -- "${send[@]}"
    berth allow w allowed.test
    berth exec w -- "${send[@]}"
    berth stop w
    eventually has_counted 6
    is '12000000 12000000 12000000 2 2 2' xargs <<<"$(awk '/^counted/ { print $2 }' "$CASE/requests" | sort)"
}

test_an_exit_never_overtakes_a_verdict() {
    berth run -- bash -c 'printf "GET http://other.test/ HTTP/1.1\r\n\r\n" >/dev/tcp/127.0.0.1/61080'
    is $'command\nother.test\nexit' jq -r '.host // .event' "$STATE/runs.log"
    berth create w
    is 403 statuses '' http://other.test/
    local proxy
    proxy=$(find_below "$(field .pid)" berth-proxy)
    # Any proxy that is behind may hold one.
    kill -STOP "$proxy"
    berth exec w -- touch ran 2>"$CASE/err" &
    eventually test -e ran
    sleep 0.3
    not all_dead $!
    kill -CONT "$proxy"
    wait $!
    is "" cat "$CASE/err"
}

test_the_wait_for_a_stuck_connection_ends() {
    berth create w
    is 403 statuses '' http://first.test/
    local proxy connect='echo x >/dev/tcp/127.0.0.1/61080'
    proxy=$(find_below "$(field .pid)" berth-proxy)
    kill -STOP "$proxy"
    exits 3 berth exec w --allow-host other.test -- bash -c "$connect; exit 3"
    berth exec w --allow-host other.test -- bash -c "trap '' TERM; $connect; touch sent" 2>"$CASE/err" &
    eventually test -e sent
    while kill -TERM $! 2>/dev/null; do sleep 0.2; done
    wait $!
    says 'sent over the network may be lost'
    berth stop w
    all_dead "$proxy"
}

test_a_published_port() {
    head -c 3000000 /dev/urandom >data
    berth create w -p 18000:9000
    exits 0 ss -Hltn 'sport = 18000'
    printed ' 127.0.0.1:18000 '
    not curl -s http://127.0.0.1:18000/
    berth exec w -d -- busybox httpd -f -p 127.0.0.1:9000
    eventually curl -sf -o "$CASE/copy" http://127.0.0.1:18000/data
    cmp data "$CASE/copy"
    refuses 'cannot publish on 127.0.0.1:18000.*in use' berth run -p 18000:1 -- true
    refuses 'always 127.0.0.1' berth run -p 0.0.0.0:80:80 -- true
}

test_a_published_ports_last_reply_arrives() {
    head -c 12000000 /dev/urandom >data
    berth run -p 18000:9000 -- python3 -c 'import socket
server = socket.create_server(("127.0.0.1", 9000)); open("listening", "w")
server.accept()[0].sendall(open("data", "rb").read())' &
    eventually test -e listening
    python3 -c 'import socket, sys, time
peer = socket.create_connection(("127.0.0.1", 18000))
while data := peer.recv(65536): sys.stdout.buffer.write(data); time.sleep(0.002)' | cmp - data
    wait $!
}

test_the_hosts_own_proxy_and_authority_are_used() {
    start_servers
    http_proxy=http://me:p%40ss@127.0.0.1:3128 HTTPS_PROXY=me:p%40ss@other.test:3128 no_proxy=.allowed.test,x \
        berth create w --allow-host outside.test --allow-host allowed.test --allow-host internal.test
    is $'from upstream\nserved\nserved\nserved' inside 'curl -s http://outside.test/a https://outside.test/file https://allowed.test/file; curl -s --noproxy "*" https://outside.test/file'
    is '403 403' statuses '' http://{other,internal}.test/
    local secret
    secret="Basic $(printf me:p@ss | base64)"
    is "GET http://outside.test/a $secret"$'\n'"CONNECT outside.test:443 $secret" sh -c "awk '/^upstream/ { print \$2, \$3, \$5, \$6 }' '$CASE/requests' | uniq"
    exits 0 inside env
    printed '^http_proxy=http://127.0.0.1:61080$'
    not grep -E ':3128|p%40ss' "$CASE/out"
    ALL_PROXY=socks5h://other.test:1080 is served berth run --allow-host outside.test -- curl -s https://outside.test/file
    was_asked '^socks outside.test 443$'
}

publish_packages() {
    local www=$CASE/www
    git init -q "$CASE/source"
    git -C "$CASE/source" -c user.name=n -c user.email=e commit -q --allow-empty -m cloned
    git clone -q --bare "$CASE/source" "$www/repository.git"
    git -C "$www/repository.git" update-server-info
    mkdir -p "$www/simple/demo" "$CASE/wheel/demo-1.dist-info" "$CASE/package"
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >"$CASE/wheel/demo-1.dist-info/METADATA"
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$CASE/wheel/demo-1.dist-info/WHEEL"
    python3 -m zipfile -c "$www/simple/demo/demo-1-py3-none-any.whl" "$CASE/wheel/demo-1.dist-info"
    echo '{"name": "demo", "version": "1.0.0"}' >"$CASE/package/package.json"
    tar czf "$www/demo.tgz" -C "$CASE" package
    echo '{"name": "demo", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {"name": "demo", "version": "1.0.0", "dist": {"tarball": "https://allowed.test/demo.tgz"}}}}' >"$www/demo"
}

test_real_clients() {
    start_servers
    publish_packages
    berth create w --allow-host allowed.test:443
    local client
    for client in 'git clone -q "$0/repository.git"' \
        'python3 -c "import sys, urllib.request as u; u.urlopen(sys.argv[1]).read()" "$0/file"' \
        'python3 -m pip download -q --disable-pip-version-check --retries 0 --index-url "$0/simple" demo' \
        'node -e "fetch(process.argv[1]).then(r => r.text()).then(t => process.exit(+(t != \"served\n\")))" "$0/file"' \
        'npm pack --globalconfig /dev/null --loglevel error --fetch-retries 0 --no-update-notifier --registry "$0" demo'; do
        not berth exec w -- sh -c "$client" https://other.test 2>/dev/null
        exits 0 berth exec w -- sh -c "$client" https://allowed.test
    done
    is $'demo-1-py3-none-any.whl\ndemo-1.0.0.tgz\nrepository' ls
    never_asked other
    same 5 "$(verdicts | grep -c '^refused other.test')"
}

test_names_of_this_machine_mean_the_sandbox() {
    start_servers
    berth create w
    echo inside >file
    berth exec w -d -- busybox httpd -f -p 8080
    eventually inside 'nc -z localhost 8080'
    local name
    for name in 0.0.0.0 127.0.0.2 berth "$(hostname)" app.localhost alias.test; do
        is $'inside\ninside' inside "curl -s $name:8080/file; curl -s --noproxy '*' $name:8080/file"
    done
    is inside inside 'curl -s --noproxy "" --proxy $SOCKS_PROXY localhost:8080/file'
    never_asked file
    is 403 statuses '' http://0.0.0.0:80/file
    exits 0 berth exec w --allow-read /usr/share -- curl -s 0.0.0.0:8080/file
    printed blocked-by-allowlist
    berth allow w private:alias.test:8080
    is $'served\nserved' inside "curl -s alias.test:8080/file; curl -s --noproxy '*' alias.test:8080/file"
}

test_a_port_of_the_hosts_is_closed_until_its_service_is_up() {
    local probe='for host in 127.0.0.1 localhost; do nc -z $host 7000; echo $?; done; nc -z 127.0.0.2 7001; echo $?'
    berth create w --allow-host localhost:7000 --allow-host 127.0.0.2:7001
    is $'1\n1\n1' inside "$probe"
    start_servers
    is $'0\n0\n0' inside "$probe"
    berth allow w allowed.test
    is $'0\n1' inside 'for port in 7000 7009; do nc -z -X connect -x 127.0.0.1:61080 allowed.test $port 2>/dev/null; echo $?; done'
    is hello inside 'nc -N localhost 7000 </dev/null'
    kill $!
    wait $! || true
    is $'1\n1\n1' inside "$probe"
}

test_records_of_allowed_names() {
    start_servers
    echo 'nameserver 127.0.0.2' >"$CASE/resolv.conf"
    berth create w --allow-host db.test
    is $'0 0 27017 node.db.test.\n"text"' inside 'dig +short SRV _mongodb._tcp.db.test; dig +short TXT db.test'
    is '' inside 'dig +short TXT secret.test; dig +short TXT secret.db.test; dig +short SRV _secret-that-is-long._tcp.db.test'
    never_asked secret
}

ask_to_upgrade() { inside "{ printf 'GET http://allowed.test/$1 HTTP/1.1\r\nUpgrade: echo\r\nConnection: Upgrade\r\n\r\n'; sleep 1; printf '$2'; } | nc -N 127.0.0.1 61080"; }

test_an_upgrade_passes_the_proxy() {
    start_servers
    berth create w --allow-host allowed.test
    exits 0 ask_to_upgrade upgrade 'frames\n'
    printed '^HTTP/1.1 101'
    printed '^frames'
    exits 0 ask_to_upgrade file 'GET /second HTTP/1.1\r\nHost: other.test\r\n\r\n'
    printed '^served'
    never_asked second
}

test_a_vpns_stand_in_addresses_are_public_for_names() {
    start_servers
    berth create w --allow-host '*'
    is '200 403' statuses '' http://vpn.test/file http://198.18.7.7/file
}
