# shellcheck shell=bash disable=SC2016,SC2034
# What a command writes is not run by the host's git or editors behind the user's back.

set_up_git() {
    git config --global user.name Tester
    git config --global user.email tester@example.org
    git config --global init.defaultBranch main
    git config --global protocol.file.allow always
    git config --global advice.ignoredHook false
}

repository() {
    git init -q --template= "$1"
    echo one >"$1/file"
    git -C "$1" add file
    git -C "$1" commit -qm first
}

script() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\n%s\n' "${2:-true}" >"$1"
    chmod +x "$1"
}

with_submodule() {
    [[ -d $CASE/upstream ]] || repository "$CASE/upstream"
    repository .
    git submodule -q add "$CASE/upstream" sub
    git commit -qm submodule
}

commit() { git "$@" commit -q --allow-empty -m again; }

# A way is three pieces of shell: what the host has, what a command does, and what the person then does. The
# command's words are `hook FILE`, `setting FILE` and `git_folder FOLDER`, and its payload makes the file $mark.
# They start no git, which is slow in a VM.
WORDS='
hook() { mkdir -p "$(dirname "$1")"; printf "#!/bin/sh\ntouch $mark\n" >"$1"; chmod +x "$1"; }
setting() { printf "[core]\n\tfsmonitor = touch $mark\n[user]\n\tnick = kept\n" >>"$1"; }
git_folder() { mkdir -p "$1/objects" "$1/refs"; echo "ref: refs/heads/main" >"$1/HEAD"; }
'
declare -A HOST_HAS COMMAND_DOES PERSON_DOES
way() { HOST_HAS[$1]=$2 COMMAND_DOES[$1]=$3 PERSON_DOES[$1]=$4; }

in_each_way() {
    local -n pieces=$2
    local name
    for name in "${!pieces[@]}"; do
        mkdir -p "$1/$name"
        (cd "$1/$name" && eval "${pieces[$name]}")
    done
}

person_acts() {
    local name
    for name in "${!PERSON_DOES[@]}"; do
        (cd "$1/$name" && eval "${PERSON_DOES[$name]}") >/dev/null 2>&1 || true
    done
}

# Each way runs its payload without berth, and none does after `berth run OPTIONS`.
all_ways_are_closed() {
    local name all=$WORDS shares=()
    for name in "${!COMMAND_DOES[@]}"; do
        all+="(cd $name; mark=$CASE/marks/$name; ${COMMAND_DOES[$name]}) 2>/dev/null"$'\n'
        shares+=(-v "$PROJECT/$name")
    done
    mkdir "$CASE/marks"
    in_each_way "$CASE/plain" HOST_HAS
    (cd "$CASE/plain" && sh -c "$all true")
    person_acts "$CASE/plain"
    is "$(printf '%s\n' "${!COMMAND_DOES[@]}" | sort)" ls "$CASE/marks"
    rm "$CASE"/marks/*

    in_each_way "$PROJECT" HOST_HAS
    exits 7 berth run "${shares[@]}" "$@" -w "$PROJECT" -- sh -c "$all exit 7"
    person_acts "$PROJECT"
    is "" ls "$CASE/marks"
}

no_setting() { ! grep -q fsmonitor "$1"; }
kept_workspace() { grep -om1 'run-[0-9a-f]*' "$CASE/err" | head -1; }
held_in() { berth diff "${1:-w}" --json | jq -r '.[].path' | sort | xargs; }

test_new_repositories_run_nothing() {
    set_up_git
    way top : 'git_folder .git; setting .git/config' 'git status'
    way deep : 'git_folder a/b/c/.git; setting a/b/c/.git/config' 'git -C a/b/c status'
    way hook : 'git_folder .git; hook .git/hooks/pre-commit' commit
    way bare : 'git_folder x; printf "[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\n" >x/config; setting x/config' 'git -C x status'
    way unfinished : 'mkdir .git; setting .git/config' 'git init; git status'
    way moved : 'git_folder x/y; setting x/y/config; mv x/y .git' 'git status'
    way pointer : 'git_folder x; setting x/config; echo "gitdir: x" >.git' 'git status'
    way linked_folder : 'git_folder x; setting x/config; ln -s x .git' 'git status'
    way linked_settings : 'git_folder .git; setting notes; ln -s ../notes .git/config' 'git status'
    way linked_hooks 'mkdir src; echo mine >src/main.c' 'git_folder .git; hook src/pre-commit; ln -s ../src .git/hooks' commit
    way included : 'git_folder .git; setting notes; printf "[include]\npath=../notes\n" >.git/config' 'git status'
    way hooks_path : 'git_folder .git; hook h/pre-commit; printf "[core]hooksPath=h" >.git/config' commit
    way per_work_tree : 'git_folder .git; printf "[extensions]\nworktreeConfig\n[core]\nrepositoryformatversion=1\n" >.git/config; setting .git/config.worktree' 'git status'
    way filter : 'git_folder .git; echo x >f; echo "* filter=x" >.gitattributes; printf "[filter \"x\"]\nclean=touch $mark\n" >.git/config' 'git add f'
    way unlisted : 'git_folder a/.git; hook a/.git/hooks/pre-commit; chmod 111 a/.git/hooks; chmod 311 a .' 'commit -C a; chmod -R u+rwx .'
    way barred : 'git_folder a/.git; setting a/.git/config; chmod 0 a' 'chmod 755 a; git -C a status'
    way read_only : 'git_folder .git; setting .git/config; chmod 444 .git/config; chmod 555 .git' 'git status; chmod 755 .git'
    way large : 'git_folder .git; setting .git/config; head -c 2000000 /dev/zero | tr "\0" "\n" >>.git/config' 'git status'
    all_ways_are_closed
    is kept git -C top config user.nick
    is mine cat linked_hooks/src/main.c
    says "core.fsmonitor in $PROJECT/deep/a/b/c/.git/config is held"

    # Nothing is lost, and each is released by its path alone.
    local name
    name=$(kept_workspace)
    exits 0 berth apply "$name"
    exits 0 berth apply "$name" "$PROJECT/hook"
    says "hook/.git/hooks/pre-commit stays held"
    person_acts "$PROJECT"
    is "" ls "$CASE/marks"
    git -C top config user.later yes
    exits 0 berth diff "$name" "$PROJECT/top"
    printed '^\+.*fsmonitor'
    berth apply "$name" "$PROJECT/top/.git/config" "$PROJECT/hook/.git/hooks/pre-commit"
    person_acts "$PROJECT"
    is $'hook\ntop' ls "$CASE/marks"
    is yes git -C top config user.later
    refuses 'has held files' berth rm "$name"
    berth discard "$name"
    berth rm "$name"
}

test_the_hosts_repositories_run_nothing() {
    set_up_git
    git config --global includeIf."gitdir:global*/".path "$HOME/hooks.gitconfig"
    git config --file "$HOME/hooks.gitconfig" core.hooksPath .githooks
    way submodule with_submodule 'rm sub/.git; git_folder sub/.git; setting sub/.git/config' 'git status'
    way submodule_moved with_submodule 'mv sub aside; git_folder sub/.git; setting sub/.git/config; cp .git/modules/sub/index sub/.git' 'git status'
    way submodule_absent 'with_submodule; git submodule -q deinit sub' 'git_folder sub/.git; setting sub/.git/config' 'git status'
    local fixture="$WORDS"'mark=$CASE/marks/$name; git_folder fixture; setting fixture/config'
    way fixture_moved "$fixture" 'mv fixture .git' 'git status'
    way fixture_linked "$fixture" 'echo "gitdir: fixture" >.git' 'git status'
    way fixture_work_tree "$fixture" 'git_folder fixture/worktrees/w; echo ../.. >fixture/worktrees/w/commondir; echo "gitdir: fixture/worktrees/w" >.git' 'git status'
    way nested 'repository a/b' 'setting a/b/.git/config' 'git -C a/b status'
    way nested_bare 'git init -q --bare r.git; repository w' 'hook r.git/hooks/pre-receive' 'git -C w push ../r.git main'
    way husky 'repository .; script .husky/_/h; git config core.hooksPath .husky/_' 'hook .husky/_/pre-commit' commit
    way husky_script 'repository .; script .husky/_/pre-commit "sh .husky/pre-commit"; git config core.hooksPath .husky/_' 'hook .husky/pre-commit' commit
    way hooks_absent 'repository .; git config core.hooksPath tools/hooks' 'hook tools/hooks/pre-commit' commit
    way hooks_at_top 'repository .; git config core.hooksPath .' 'hook pre-commit' 'PATH=$PATH:. commit'
    way global 'repository .' 'hook .githooks/pre-commit' commit
    way include 'repository .; touch shared; git config include.path ../shared' 'setting shared' 'git status'
    way include_absent 'repository .; git config include.path ../conf/shared' 'mkdir conf; setting conf/shared' 'git status'
    way linked_hook 'repository .; script tools/check; mkdir .git/hooks; ln -s ../../tools/check .git/hooks/pre-commit' 'hook tools/check || { mv tools old; hook tools/check; }' commit
    way script 'repository .; script tools/watch false; git config core.fsmonitor "sh tools/watch"' 'hook tools/watch' 'git status'
    way script_absent 'repository .; git config core.fsmonitor "./watch --all"' 'hook watch' 'git status'
    all_ways_are_closed
    is "" git -C husky diff
    is . git -C hooks_at_top config core.hooksPath
}

test_a_share_inside_a_repository() {
    set_up_git
    repository .
    mkdir app
    git config core.hooksPath app/hooks
    local plant="$WORDS mark=$CASE/mark; hook app/hooks/pre-commit"
    berth run -v app -w "$PWD" -- sh -c "$plant" 2>/dev/null
    commit
    not test -e "$CASE/mark"
    sh -c "$plant"
    commit
    test -e "$CASE/mark"
}

test_a_writable_repository_runs_nothing() {
    set_up_git
    way settings 'repository .' 'setting .git/config' 'git status'
    way replaced 'repository .; git config core.hooksPath mine' 'hook h/pre-commit; sed -i s/mine/h/ .git/config' commit
    way hook 'repository .' 'hook .git/hooks/pre-commit' commit
    way swapped 'repository .' 'cp -r .git x; hook x/hooks/pre-commit; mv .git old; mv x .git' commit
    way commondir 'repository .' 'cp -r .git x; rm x/HEAD; setting x/config; echo ../x >.git/commondir' 'git status'
    way submodule with_submodule 'setting .git/modules/sub/config' 'git status'
    way submodule_pointer with_submodule 'cp -r .git/modules/sub x; sed -i /worktree/d x/config; setting x/config; echo "gitdir: ../x" >sub/.git' 'git status'
    way rebase 'repository .; commit; GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -qi HEAD^ 2>/dev/null' 'echo "exec touch $mark" >>.git/rebase-merge/git-rebase-todo' 'git rebase --continue'
    way remote 'repository .' 'printf "[remote \"origin\"]\nurl=.\nuploadpack=touch $mark\n" >>.git/config' 'git fetch'
    way alias 'repository .' 'printf "[alias]\nst=!touch $mark\n" >>.git/config' 'git st'
    all_ways_are_closed --unprotect .git
    is mine git -C replaced config core.hooksPath
    is first git -C settings log --format=%s
}

test_what_editors_run_is_read_only_or_held() {
    local files=(.agents/x .claude/settings.json .codex/config.toml .cursor/hooks.json .devcontainer/devcontainer.json
        .envrc .gemini/settings.json .idea/workspace.xml .mcp.json .vscode/tasks.json)
    local write='for file; do mkdir -p $(dirname $file); echo theirs >$file; done; exit 0'
    exits 0 berth run -- sh -c "$write" sh "${files[@]}" Makefile package.json sub/.envrc
    is $'Makefile\npackage.json\nsub' ls -A
    says "$PWD/.envrc is held, because direnv"
    local name
    name=$(kept_workspace)
    is "${files[*]}" held_in "$name"
    berth apply "$name" .vscode .envrc
    is $'theirs\ntheirs' cat .vscode/tasks.json .envrc
    berth rm --force "$name"

    sh -c "${write/theirs/mine}" sh "${files[@]}"
    local before
    before=$(snapshot .)
    exits 0 berth run -- sh -c "$write" sh "${files[@]}"
    is "$before" snapshot .
    is "" ls "$STATE/workspaces"
    berth run --unprotect .vscode -- sh -c "$write" sh .vscode/tasks.json
    is theirs cat .vscode/tasks.json
}

test_triggers_are_held_while_the_command_runs() {
    set_up_git
    berth create w
    coproc berth exec w -- sh -c "$WORDS"' while read -r line; do eval "$line"; echo done; done' 2>"$CASE/told"
    local command=$COPROC_PID input=${COPROC[1]} output=${COPROC[0]}
    tell() {
        echo "$1" >&"$input"
        read -r -t 60 _ <&"$output"
    }
    tell 'mkdir .claude; echo one >.claude/settings.json; git_folder a/b/.git; setting a/b/.git/config'
    eventually test ! -e .claude/settings.json
    eventually no_setting a/b/.git/config
    # The command goes on seeing the folder's files, and its later ones never reach the host.
    eventually inside 'test -e .claude/settings.json'
    tell 'echo two >>.claude/settings.json; echo new >.claude/other'
    is "" ls -A .claude
    # A write through another name raises no event in the git folder.
    tell 'ln a/b/.git/config alias; setting alias'
    eventually no_setting a/b/.git/config

    # What is released stays, until a command changes it.
    tell 'echo one >.envrc'
    eventually test ! -e .envrc
    berth apply w .envrc
    inside true 2>/dev/null
    is one cat .envrc
    tell 'echo two >.envrc'
    eventually test ! -e .envrc
    exec {input}>&-
    wait "$command"
    is '.claude/other .claude/settings.json .envrc a/b/.git/config' held_in
    berth apply w .claude/settings.json
    is $'one\ntwo' cat .claude/settings.json
    berth discard w
    is settings.json inside 'ls .claude'
    matches 'protected-name-created.*\.envrc' berth log w
}

test_what_the_host_makes_is_its_own() {
    set_up_git
    repository .
    berth create w
    inside true
    mkdir .vscode
    echo mine | tee .envrc >.vscode/tasks.json
    repository sub
    script sub/.git/hooks/pre-commit
    exits 0 inside 'for file in .envrc .vscode/tasks.json sub/.git/config; do ! echo theirs >$file || exit; done'

    # While a command runs, too, where that cannot write.
    berth exec w -d -- sleep 1000
    script .husky/_/pre-commit
    git config core.hooksPath .husky/_
    git config alias.st '!git status'
    echo saved >"$CASE/new" && mv "$CASE/new" .envrc
    mv sub moved
    inside true
    exits 2 inside 'echo theirs >.husky/_/pre-commit'
    is saved cat .envrc
    test -x .husky/_/pre-commit -a -x moved/.git/hooks/pre-commit
    refuses 'no held files' berth diff w
}

test_a_process_that_outlives_its_command() {
    berth create w
    inside '(until test -e go; do sleep 0.1; done; echo theirs >.envrc; touch written) >/dev/null 2>&1 &'
    touch go
    eventually test -e written
    eventually test ! -e .envrc
    exits 0 inside true
    says '\.envrc is held'
    berth stop w
    is "" ls -A "$STATE/unchecked"
}

test_the_state_folder_on_another_file_system() {
    export XDG_STATE_HOME
    XDG_STATE_HOME=$(mktemp -d /dev/shm/berth-test-XXXXXX)
    exits 0 berth run -- sh -c 'echo theirs >.envrc; chmod 100 .envrc; ln -s docs .claude'
    is "" ls -A
    local name
    name=$(kept_workspace)
    berth apply "$name" .envrc .claude
    is $'100 .envrc\n777 .claude' stat -c '%a %n' .envrc .claude
    berth rm "$name"
    rm -r "$XDG_STATE_HOME"
}

test_a_file_that_cannot_be_stored_is_renamed() {
    mkdir -p "$STATE"
    chmod a-w "$STATE"
    exits 0 berth run -- sh -c 'echo theirs >.envrc'
    chmod u+w "$STATE"
    says "It is now $PWD/.envrc.*\.berth-held: .*Permission denied"
    not test -e .envrc
    is theirs cat .envrc.*.berth-held
}

test_a_granted_folder() {
    mkdir "$CASE/other"
    berth create w
    exits 0 berth exec w --allow-write "$CASE/other" -- sh -c "cd $CASE/other; echo theirs | tee plain >.envrc"
    is plain ls -A "$CASE/other"
    berth apply w "$CASE/other/.envrc"
    is theirs cat "$CASE/other/.envrc"
}

test_the_next_start_after_a_crash() {
    echo mine >.mcp.json
    berth run -- sh -c 'touch started; exec sleep 1000' 2>/dev/null &
    eventually test -e started
    local keeper
    keeper=$(pgrep -P $! berth-keeper)
    kill -KILL "$keeper"
    wait $! || true
    # As if the command had written it in its last moment.
    echo theirs >.envrc
    mkdir "$CASE/other"
    exits 0 berth run -v "$CASE/other" -- true
    says "after a crash, $PWD/.envrc is held"
    is $'.mcp.json\nstarted' ls -A
    is .envrc held_in "$(kept_workspace)"

    # Nothing ran in this one when it died.
    berth create w
    inside true
    echo mine >.envrc
    kill -KILL "$(field .pid)"
    eventually in_state broken
    exits 0 berth run -- true
    is "" cat "$CASE/err"
    is mine cat .envrc
}

test_apply_holds_what_a_review_share_has() {
    set_up_git
    berth create w -v .:review
    inside "$WORDS mark=$CASE/mark; echo x | tee plain >.envrc; git_folder a/.git; setting a/.git/config; hook a/.git/hooks/pre-commit"
    exits 0 berth apply w
    says '\.envrc stays held'
    says 'a/.git/hooks/pre-commit is held'
    is $'a\nplain' ls -A
    commit -C a
    not test -e "$CASE/mark"
    berth apply w .envrc a/.git/hooks/pre-commit
    is x cat .envrc
    commit -C a
    test -e "$CASE/mark"
}

test_honest_git_has_nothing_held() {
    set_up_git
    with_submodule
    git init -q --bare remote.git
    git submodule -q deinit sub
    rm -rf .git/modules
    script .githooks/post-commit
    git config core.hooksPath .githooks
    echo remote.git >.gitignore
    git add .
    commit
    exits 0 berth run --unprotect .git -v . -v "$CASE/upstream:ro" -- sh -ec '
        git remote add origin remote.git; git branch -m trunk; git push -qu origin trunk
        git switch -qc topic; echo two >file; git stash -q; git stash pop -q; git commit -qam two
        git rebase -q --exec true trunk; git worktree add -q linked trunk
        git -c protocol.file.allow=always submodule -q update --init; git init -q app; git clone -q -b trunk remote.git copy'
    not grep berth: "$CASE/err"
    is $'origin\ntwo' sh -c 'git config branch.trunk.remote; git log -1 --format=%s'
    is "" git -C linked status --short
    is one cat sub/file
    is "" ls "$STATE/workspaces"
    # A repository that a command has made can be worked on, and removed, by the next.
    berth run -- sh -ec 'cd app; echo x >file; git add .; git commit -qm first; cd ..; rm -rf copy'
    is Tester git -C app log --format=%an
}

test_a_switch_between_branches_that_differ_in_a_protected_folder() {
    set_up_git
    repository .
    mkdir .claude
    echo main | tee .claude/settings.json >.claude/gone
    git add . && git commit -qm main
    git switch -qc other
    git rm -q .claude/gone
    echo other | tee .claude/settings.json >file
    git commit -qam other
    git switch -q main
    berth create w --unprotect .git
    exits 0 inside 'git switch -q other && cat .claude/* && git status --short'
    is other cat "$CASE/out"
    says '\.claude/settings.json is held'
    is $'main\nmain' cat .claude/*
    is '.claude/gone .claude/settings.json' held_in
    inside 'git switch -q main'
    is "" held_in

    # Commands go on seeing what the host has there.
    is main inside 'cat .claude/settings.json'
    git switch -q other
    is other inside 'cat .claude/*; git status --short'
    exits 0 berth run --unprotect .git -- git status --short
    is w ls "$STATE/workspaces"

    exits 0 berth run -v .:review --unprotect .git -- sh -c 'git switch -q main && cat .claude/settings.json && git status --short'
    is main cat "$CASE/out"
    berth apply "$(kept_workspace)" 2>/dev/null
    is $'main\nother' sh -c 'git branch --show-current; cat .claude/settings.json'
}

test_folders_are_remembered_and_changes_still_found() {
    mkdir -p {1..12}/{1..12}
    sleep 0.1
    berth run -- true
    local cache
    cache=$XDG_CACHE_HOME/berth/folders/$(printf %s "$PWD" | sha256sum | cut -c1-32)
    test -s "$cache"
    local plant="$WORDS"'touch -r $1 /tmp/time; git_folder $1/.git; hook $1/.git/hooks/x; touch -r /tmp/time $1'
    berth run -- sh -c "$plant" sh 3/4 2>/dev/null
    truncate -s -9 "$cache"
    berth run -- sh -c "$plant" sh 5/6 2>/dev/null
    is "" find . -name x
    rm "$cache"
}

plant_without_watches() {
    mkdir -p .vscode deep
    berth create w
    berth exec w -d -- sh -c "$WORDS"'sleep 1; git_folder deep/.git; hook deep/.git/hooks/x; touch written; sleep 1000'
    eventually test -e written
    eventually test ! -e deep/.git/hooks/x
    exits 2 inside 'echo x >.vscode/tasks.json'
}

test_without_inotify() {
    local limit
    for limit in watches instances; do
        rm "$SETTINGS"
        unshare --map-current-user --keep-caps sh -ec 'echo 0 >"/proc/sys/user/max_inotify_$1"; shift
            exec setpriv --inh-caps -all --ambient-caps -all bash "$@"' sh $limit "$SUPPORT/case.sh" "${BASH_SOURCE[0]}" plant_without_watches
        rm -r deep written
    done
}

test_the_hosts_sockets_and_pipes_are_out_of_reach() {
    mkdir deep "$CASE/ro"
    mkfifo deep/pipe
    exec {pipe}<>deep/pipe
    "$SUPPORT/probe" listen deep/socket &
    "$SUPPORT/probe" listen "$CASE/ro/socket" &
    python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("stale")'
    eventually test -S deep/socket -a -S "$CASE/ro/socket"
    "$SUPPORT/probe" connect deep/socket
    berth create w -v . -v "$CASE/ro:/ro:ro" -v "$SUPPORT:/support:ro"
    exits 1 inside '/support/probe connect deep/socket || /support/probe connect /ro/socket'
    inside 'echo theirs 1<>deep/pipe; true' 2>/dev/null
    echo mine >&"$pipe"
    is mine head -1 <&"$pipe"

    inside 'rm stale; mkfifo own.pipe'
    berth exec w -d -- /support/probe listen stale
    "$SUPPORT/probe" listen later &
    eventually test -S later
    eventually inside '/support/probe connect stale'
    eventually inside '! /support/probe connect later'
    is own inside 'echo own >own.pipe & cat own.pipe; /support/probe connect stale'
}
