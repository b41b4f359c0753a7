#!/bin/sh
# Runs `make test` on each supported Python that is on PATH, and fails if any run does.
passed="" failed="" missing=""
for version in 3.11 3.12 3.13 3.14 3.14t 3.15; do
    # Some optional packages would turn the GIL back on, and the threaded tests would prove less.
    case $version in *t) export PYTHON_GIL=0 ;; *) unset PYTHON_GIL ;; esac
    if ! "python$version" -c "" 2>/dev/null; then
        missing="$missing $version"
    elif "${MAKE:-make}" test PYTHON="python$version" VENV=".venv-$version"; then
        passed="$passed $version"
    else
        failed="$failed $version"
    fi
done
echo "Passed on:${passed:- none}. Failed on:${failed:- none}. Not found:${missing:- none}."
[ -z "$failed" ] && [ -n "$passed" ]
