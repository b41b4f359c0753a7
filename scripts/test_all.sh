#!/bin/sh
# Runs `make test` on each supported Python that is on PATH, and fails if any run does.
passed="" failed="" missing=""
for version in 3.11 3.12 3.13 3.14 3.14t 3.15; do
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
