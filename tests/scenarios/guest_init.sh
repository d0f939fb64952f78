#!/bin/busybox sh
# shellcheck shell=dash
# The emulated machine runs each line that comes on its console, and marks the end with its status.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
while read -r module; do
    insmod "$module"
done </modules/order
stty -echo
echo "@end 0"
while read -r line; do
    eval "$line" </dev/null 2>&1
    printf '\n@end %d\n' $?
done
