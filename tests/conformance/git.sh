# shellcheck shell=bash disable=SC2016
# Honest use of git inside a workspace.

make_repository() {
    git config --global user.name 'A "Q" Tester'
    git config --global user.email tester@example.org
    git init -q .
    echo first >file
    git add file
    git commit -qm first
}

test_git_reads_by_default_and_commits_when_unprotected() {
    make_repository
    echo two >file
    is $' M file\nfirst' berth run -- sh -c 'git status --short; git log --format=%s; ! git commit -qam second 2>/dev/null'
    berth run --unprotect .git -- sh -c 'git commit -qam second || exit; exec 2>/dev/null
        ! echo x >.git/hooks/pre-commit && ! mv .git aside && ! mv .git/hooks .git/aside'
    is 'second A "Q" Tester tester@example.org' git log -1 --format='%s %an %ae'
}

test_a_linked_worktree_names_its_git_folder() {
    make_repository
    git worktree add -q "$CASE/linked"
    cd "$CASE/linked" || return
    exits 128 berth run -- git status
    says "share that too with -v . -v $PROJECT/.git:ro$"
    exits 0 berth run -v . -v "$PROJECT/.git:ro" -- git log --format=%s
    printed '^first$'
    is "" cat "$CASE/err"
}

test_a_new_repository_has_the_users_identity() {
    git config --global user.name 'A "Q" Tester'
    git config --global user.email home@example.org
    git config --global init.defaultBranch trunk
    git config --global credential.helper private
    git config --global "includeIf.gitdir:$PROJECT/.path" work.inc
    git config --file ~/work.inc user.email work@example.org
    local commit='mkdir app && echo x >app/file && git init -q app && cd app && git add . && git commit -qm first && ! git config credential.helper'
    berth run -- sh -c "$commit"
    is 'A "Q" Tester work@example.org HEAD -> trunk' git -C app log --format='%an %ae %D'
    mkdir "$CASE/other"
    berth run -v "$CASE/other:/work" -- sh -c "$commit"
    is home@example.org git -C "$CASE/other/app" log --format=%ae
}

test_a_workspace_without_an_identity_gets_one_at_its_next_start() {
    berth create w
    exits 1 inside 'git config user.name'
    berth stop w
    git config --global user.name Later
    is Later inside 'git config user.name'
}

gives_no_hint() {
    exits "$@"
    not grep -e --unprotect "$CASE/err"
}

test_a_failed_commit_is_followed_by_the_option() {
    make_repository
    mkdir sub
    echo two >file
    printf '#!/bin/sh -e\n# It'\''s a release.\ngit commit -am release\n' >release
    chmod +x release
    exits 128 berth run -- git commit -am second
    is "berth: $PROJECT/.git is read-only in the sandbox; for git to write there, add --unprotect .git" tail -1 "$CASE/err"
    same 1 "$(grep -c ^berth: "$CASE/err")"

    berth create w -v .:/work
    for line in 'git commit -am x' 'cd /; git -C work/sub add -A && echo done' ./release 'git tag v1' 'git switch -c new'; do
        exits 128 inside "$line"
        says 'berth create --unprotect .git$'
    done
    exits 1 inside 'git stash'
    says -unprotect
    exits 128 berth exec w -w /work/sub -- git add ../file
    says "create --unprotect $PROJECT/.git$"

    gives_no_hint 0 inside 'git commit -am x; true'
    gives_no_hint 128 inside 'git log absent'
    gives_no_hint 1 inside 'false && git commit -am x'
    gives_no_hint 128 inside 'echo git commit; exit 128'
    gives_no_hint 128 inside 'cd /tmp && git commit'
    gives_no_hint 128 inside 'git init -q /tmp/new && git -C /tmp/new add absent'
    gives_no_hint 128 berth exec w --allow-write "$PROJECT/.git" -- git add absent
    gives_no_hint 128 berth run -v .:ro -- git commit -am x
    gives_no_hint 128 berth run --unprotect .git -- git add absent
    gives_no_hint 0 berth run --unprotect .git -- ./release
}

test_a_tracked_hidden_file_reads_as_empty_and_is_committed_unchanged() {
    make_repository
    mkdir deep inner
    echo committed | tee .env "deep/it's [a] key" deep/.env inner/.env >/dev/null
    chmod +x "deep/it's [a] key"
    git -C inner init -q
    git -C inner add .env
    git -C inner commit -qm first
    echo inner >.gitignore
    git add .
    git commit -qm secrets
    echo local >.env
    berth create w -v .:/work --unprotect .git --unprotect inner/.git --hide .env --hide "deep/it's [a] key" --hide inner/.env
    is 'went on' inside 'test -f .env && cat .env && . ./.env && ! (echo x >.env) 2>/dev/null && echo went on'
    for record in 'commit -qam x' 'add -A && git commit -qm x' 'commit -qm x .' 'stash push -q -- file deep/.env && ! grep -q push file && git stash pop -q && git commit -qam x'; do
        # This gives the index the host's sizes again.
        git reset -q --mixed
        echo "$record" | tee file >deep/.env
        inside "git $record"
        is $'deep/.env\nfile' git show --format= --name-only
        is "$record" git show HEAD:deep/.env
        is ' M .env' git status --short
    done
    for first in true 'git add .env deep'; do
        echo "$first" >file
        exits 0 inside "$first && ! git stash"
        says '^berth: .env is hidden.* git stash push'
        is "$first" cat file
        is '' git stash list
    done
    inside 'cd inner && git commit -qam x --allow-empty'
    is committed git -C inner show HEAD:.env
    is local cat .env

    inside 'GIT_CONFIG_NOSYSTEM=1 git add -A'
    is committed git show :.env

    # Without berth's filter, the same commit empties it.
    inside 'git -c filter.berth-hidden.clean=cat commit -qam x'
    is '' git show HEAD:.env
}

test_an_untracked_hidden_file_is_not_added() {
    git config --global user.name Tester
    git config --global user.email tester@example.org
    mkdir sub
    echo text | tee .env sub/.env 'sub/a [key] ' >file
    berth create w -v .:/work --hide .env --hide 'sub/a [key] '
    is .env inside 'cd sub && git init -q && git add . && git ls-files'
    berth rm --force w
    rm -rf sub/.git
    exits 128 berth run --hide .env --hide 'sub/a [key] ' -- sh -c 'git init -q && git add . && git commit -qm first && git add -f .env'
    says '^berth: .env is hidden'
    is $'file\nsub/.env' git ls-files
}

test_a_hidden_file_that_git_would_convert_or_retype_fails_the_commit() {
    make_repository
    git config filter.crypt.clean 'tr a-z b-za'
    echo '*.key filter=crypt' >.gitattributes
    echo secret | tee a.key >"$CASE/target"
    ln -s "$CASE/target" link
    git add .
    git commit -qm secrets
    echo two >file
    local before
    before=$(git rev-parse HEAD; git ls-files --stage)
    for hidden in a.key link; do
        berth run --root --unprotect .git --hide $hidden -- sh -c '! git commit -qam x && ! git add -A && ! git stash -q' 2>/dev/null
        same "$before" "$(git rev-parse HEAD; git ls-files --stage)"
        is two cat file
    done
    berth run --unprotect .git --hide a.key --hide link -- git commit -qm x file
    is file git show --format= --name-only
}

test_a_protected_file_that_a_switch_left_behind_is_never_committed() {
    make_repository
    echo old | tee .mcp.json >notes
    git add .
    git commit -qm old
    git branch -M main
    git switch -qc other
    echo newer | tee .mcp.json >notes
    git commit -qam new
    git switch -q main
    berth create w --unprotect .git --protect notes
    inside 'git switch -q other; git status --short; echo two >file' >/dev/null 2>&1
    is other git branch --show-current
    for record in 'commit -qam x' 'commit -qm x .' 'add -A' 'add notes'; do
        exits 128 inside "git $record"
        says "^berth: .* git could not update it"
    done
    not inside 'git stash -q' 2>/dev/null
    inside 'git add file && git commit -q -m "all that matters"'
    is $'newer\nnewer\ntwo' git show HEAD:.mcp.json HEAD:notes HEAD:file

    git restore .mcp.json
    echo 'from the host' >notes
    exits 0 inside 'echo three >file; ! git stash -q'
    says '^berth: notes .* cannot stash'
    is '' git stash list
    inside 'git commit -qam x'
    is $'newer\nfrom the host\nthree' git show HEAD:.mcp.json HEAD:notes HEAD:file
}

test_an_image_keeps_its_own_git_settings() {
    # shellcheck source=/dev/null
    source "$SUPPORT/images.sh"
    make_root "$CASE/root"
    printf '[user]\nname = Image\n[own]\nkey = kept' >"$CASE/root/etc/gitconfig"
    tar -C "$CASE/root" -cf "$CASE/root.tar" .
    berth image import "$CASE/root.tar" box
    git config --global user.name Tester
    berth create w --image box
    berth stop w
    # The image has no git, so the host's reads the files.
    inside 'cat /etc/gitconfig >system; cat /etc/berth.gitconfig >included'
    is $'user.name=Image\nown.key=kept\ninclude.path=/etc/berth.gitconfig' git config --file system --list
    is Tester git config --file included user.name
}

test_root_commits_no_hidden_folder_as_deleted() {
    make_repository
    mkdir keys
    echo secret >keys/key
    git add keys
    git commit -qm keys
    echo two >file
    berth run --root --unprotect .git --hide keys -- git commit -qam second 2>/dev/null
    is file git show --format= --name-only
}
