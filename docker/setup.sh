#!/bin/sh
# Installs the xlaprov wheel that lies beside this script, on Debian or Ubuntu.
set -eu

if ! python3 -c 'import ensurepip' 2>/dev/null; then
  apt-get update
  apt-get install -y --no-install-recommends ca-certificates python3-venv
  rm -rf /var/lib/apt/lists/*
fi
python3 -m venv /opt/xlaprov
/opt/xlaprov/bin/pip install --no-cache-dir "$(dirname "$0")"/xlaprov-*.whl
ln -s /opt/xlaprov/bin/xlaprov /usr/local/bin/xlaprov
