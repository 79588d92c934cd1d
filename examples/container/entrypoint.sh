#!/bin/sh
# Starts the container's command only after a pass. The command becomes process 1.
exec rawprobe check "${RAWPROBE_POLICY:-/etc/rawprobe/policy.toml}" \
    --wait "${RAWPROBE_WAIT:-30}" -- "$@"
