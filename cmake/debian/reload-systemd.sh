#!/bin/sh
# The package's postinst and postrm: its unit has come, changed or gone.
set -e
if [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload >/dev/null || true
fi
