# shellcheck shell=sh
# berth's clean filter for files with the name of a hidden or a protected one. Git's own shell sources it at the
# top of the work tree, with the content on standard input. It keeps git from recording the empty cover of a
# hidden file, or a protected file that a checkout could not replace. Any other file passes as it is.
kind=$1 file=$2
export GIT_LITERAL_PATHSPECS=1

refuse() {
    printf 'berth: %s %s\n' "$file" "$1" >&2
    exit 1
}

# `test -w` cannot tell in a VM, where only the host knows of the read-only mount.
is_read_only() { [ -f "$file" ] && ! { true >>"$file"; } 2>/dev/null; }

# Git also runs the filter just to compare, which must not fail. Only its command line tells which it is doing.
git_arguments() { tr '\n\0' ' \n' <"/proc/$PPID/cmdline"; }

# Reads those arguments up to the subcommand, and leaves that in `word`.
read_subcommand() {
    read -r _
    while read -r word; do
        case $word in
        -C | -c | --git-dir | --work-tree) read -r _ ;;
        -*) ;;
        *) return ;;
        esac
    done
}

records_work_tree() {
    read_subcommand
    case $word in
    add | stage | update-index) return 0 ;;
    commit) ;;
    *) return 1 ;;
    esac
    while read -r word; do
        case $word in
        -[mFCct] | -[qsnv]m | --message | --author) read -r _ ;;
        --all | --pathspec*) return 0 ;;
        --* | -m* | -[qsnv]m*) ;;
        -*a* | [!-]*) return 0 ;;
        esac
    done
    return 1
}

stashes_everything() {
    read_subcommand
    [ "$word" = stash ] || return 1
    while read -r word; do
        case $word in
        -m | -[quak]m | --message) read -r _ ;;
        save | create) return 0 ;;
        -p | --patch | -S | --staged | --pathspec*) return 1 ;;
        push | -*) ;;
        *) return 1 ;;
        esac
    done
}

is_for_stash() { case ${GIT_INDEX_FILE-} in *.stash.*) true ;; *) false ;; esac }

print_what_the_index_has() {
    case $(git ls-files --stage -- "$file") in
    100*) ;;
    *) refuse 'is hidden in the sandbox, so git cannot add it; leave it out, or add it on the host' ;;
    esac
    # A stash ends with a hard reset, which would fail on the cover when it had undone the other files.
    if is_for_stash || git_arguments | stashes_everything; then
        refuse 'is hidden in the sandbox, so git cannot reset it; name the files: git stash push -- FILE...'
    fi
    exec git cat-file blob ":0:$file"
}

content_id() { git -c "filter.berth-$kind.clean=cat" hash-object -- "$file"; }

# A checkout leaves an entry without times where it cannot write the file, which then still has an older version.
was_left_behind() {
    case $(git ls-files --debug -- "$file") in
    *'ctime: 0:0'*) ;;
    *) return 1 ;;
    esac
    id=$(content_id)
    [ "$id" != "$(git rev-parse -q --verify ":0:$file")" ] && git cat-file -e "$id" 2>/dev/null
}

if [ "$kind" = hidden ]; then
    first_byte=$(dd bs=1 count=1 2>/dev/null | od -An -to1) || exit
    # For a moment after the host has saved it, a hidden file has a size and still reads as empty.
    if [ -z "$first_byte" ] && { [ -s "$file" ] || is_read_only; }; then print_what_the_index_has; fi
    if [ -n "$first_byte" ]; then printf %b "\\0${first_byte##* }"; fi
fi
if is_for_stash && is_read_only && [ "$(content_id)" != "$(git rev-parse -q --verify "HEAD:$file")" ]; then
    refuse 'is read-only in the sandbox, so git cannot stash its change; commit it, or stash it on the host'
fi
if git_arguments | records_work_tree && was_left_behind && is_read_only; then
    refuse "is read-only in the sandbox, and git could not update it; leave it out, or run 'git restore' on it on the host"
fi
exec cat
