# shellcheck shell=bash
# Runs each command of support/everyday.txt on the host and in a workspace, and compares status and output.

prepare_user() {
    git config --global user.name Ada
    git config --global user.email ada@example.test
    git config --global init.defaultBranch trunk
    git config --global core.autocrlf input
    git config --global alias.last 'log -1 --format=%s'
    git lfs install --skip-repo >/dev/null
    mkdir -p ~/.config/git
    echo '*.swp' >~/.config/git/ignore
    unset LC_ALL
    export LANG=C.UTF-8 LC_TIME=C TZ=Asia/Tokyo SHELL=/bin/bash GIT_{AUTHOR,COMMITTER}_DATE='2020-01-02T03:04:05Z'
    PATH=$PATH:/opt/berth-compare/bin
}

# outcome COMMAND PREFIX...: what it prints in an empty folder, and its status.
outcome() {
    local status=0
    chmod -R u+w "$PROJECT"
    find "$PROJECT" -mindepth 1 -delete
    timeout "$(if on_vm; then echo 900; else echo 90; fi)" "${@:2}" bash -eo pipefail -c "$1" 2>&1 </dev/null || status=$?
    echo "status $status"
}

compare_sections() {
    local line section='' known command outside inside faults=0 count=0 explained=0
    local name surroundings=()
    prepare_user
    for name in HOME PATH LANG LC_TIME TZ SHELL GIT_{AUTHOR,COMMITTER}_DATE; do surroundings+=("$name=${!name}"); done
    sed -i "s/^memory.*/memory = 3G/" "$SETTINGS"
    berth create w --unprotect .git
    while IFS= read -r line; do
        if [[ $line == '['* ]]; then section=$line; fi
        if [[ ! $line || $line == [[#]* || ! $section =~ $1 ]]; then continue; fi
        known='' command=$line
        if [[ $line =~ ^differs\ ($BACKEND|both):\ (.*) ]]; then known=1; fi
        if [[ $line =~ ^differs\ [a-z]+:\ (.*) ]]; then command=${BASH_REMATCH[1]}; fi
        outside=$(outcome "$command" env -i "${surroundings[@]}")
        inside=$(outcome "$command" berth exec w -- | grep -v '^berth: .*held')
        count=$((count + 1))
        if [[ $outside != *'status 0' ]]; then
            echo "fails on the host, so it shows nothing: $command: ${outside: -300}" | paste -s
        elif [[ $known && $inside == "$outside" ]]; then
            echo "is listed as a difference, and is none: $command"
        elif [[ ! $known && $inside != "$outside" ]]; then
            echo "differs: $command: $(diff <(echo "$outside") <(echo "$inside") | sed -n 1,8p || true)" | paste -s
        else
            explained=$((explained + ${known:-0}))
            continue
        fi
        faults=$((faults + 1))
    done <"$SUPPORT/everyday.txt"
    echo "$count commands: $explained differ as the manual says, $faults otherwise" | tee "$CASE/summary"
    ((count > 0 && faults == 0))
}

# CI has the time and the packages only for the basics.
test_everyday_commands() {
    if [[ ${COMPARE_ALL:-} ]]; then compare_sections .; else compare_sections '^\[basics'; fi
}
