# shellcheck shell=bash disable=SC2016
# Honest use of git inside a workspace.

make_repository() {
    git config --global user.name 'A "Q" Tester'
    git config --global user.email tester@example.org
    git init -q .
    echo one >file
    git add file
    git commit -qm first
}

test_git_reads_by_default_and_commits_when_unprotected() {
    make_repository
    echo two >file
    is $' M file\nfirst' berth run -- sh -c 'git status --short; git log --format=%s; ! git commit -qam second 2>/dev/null'
    berth run --unprotect .git -- sh -c 'git commit -qam second || exit; exec 2>/dev/null
        ! echo x >.git/hooks/pre-commit && ! git config core.pager x && ! mv .git aside && ! mv .git/hooks .git/aside'
    is 'second A "Q" Tester tester@example.org' git log -1 --format='%s %an %ae'
}

test_a_linked_worktree_names_its_git_folder() {
    make_repository
    git worktree add -q "$CASE/linked"
    cd "$CASE/linked" || return
    exits 128 berth run -- git status
    says "share that too with -v $PROJECT/.git:ro$"
    exits 0 berth run -v . -v "$PROJECT/.git:ro" -- git log --format=%s
    printed '^first$'
    is "" cat "$CASE/err"
}
