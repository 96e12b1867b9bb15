#!/bin/sh
# Starts the command only if the release in $APP_DIR will compute on $XLA_TARGET here.
# xlaprov becomes the command, so signals and the exit status are the command's own.
set -eu

exec xlaprov run --project "${APP_DIR:-/app}" --target "${XLA_TARGET:?name the GPU build}" -- "$@"
