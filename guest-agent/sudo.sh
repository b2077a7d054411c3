#!/bin/sh
# Stands in for sudo under --root, where the sandbox's only user is root already.
shell=
while [ $# -gt 0 ]; do
    case $1 in
    --) shift && break ;;
    -[ugpCDRTUh] | -[A-Za-z]*[ugp] | --user | --group | --prompt | --chdir) shift ;;
    --shell | --login | -[si] | -[A-Za-z][si] | -[si][A-Za-z]) shell=1 ;;
    -*) ;;
    *) break ;;
    esac
    [ $# -eq 0 ] || shift
done
while [ $# -gt 0 ]; do
    case $1 in
    [A-Za-z_]*=*) export "${1?}" && shift ;;
    *) exec "$@" ;;
    esac
done
# Without a command it only checks the password, as in "sudo -v".
[ -z "$shell" ] || exec "${SHELL:-/bin/sh}"
