#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Usage: udpdk_check.sh NM COMPILER ARGUMENT...
#
# Compiles a file of GTPV1U, and fails if the object still calls the kernel on a socket. Such a call
# would silently miss the datagrams that udpdk has.
set -eu
nm=$1
shift
"$@"

object=
previous=
for word; do
    [ "$previous" != -o ] || object=$word
    previous=$word
done

calls='socket|bind|connect|shutdown|[gs]etsockopt|(send|recv)(to|from|msg|mmsg)?|p?poll|p?select'
calls="$calls|(read|write)v?|ioctl|fcntl(64)?"
calls="$calls|epoll_(ctl|p?wait2?)|io_uring_[a-z_]*|itti_subscribe_event_fd"
symbols=$("$nm" -u "$object")
found=$(echo "$symbols" | grep -oE " (__)?($calls)(_chk)?\$" | tr -d '\n')
if [ -n "$found" ]; then
    rm -f "$object"
    echo "udpdk: error: $object calls the kernel past udpdk:$found; this release is not supported" >&2
    exit 1
fi
