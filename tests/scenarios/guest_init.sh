#!/bin/busybox sh
# shellcheck shell=dash
# The emulated machine's only job: two e1000 NICs on one hub, bound to vfio-pci, play ping-pong.
# Each result is a line that starts with "@".
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t hugetlbfs huge /huge
while read -r module; do
    insmod "$module"
done </modules/order
echo 1 >/sys/module/vfio_iommu_type1/parameters/allow_unsafe_interrupts

first=0000:00:05.0
second=0000:00:06.0
echo 1 >/sys/bus/pci/devices/$first/numa_node
printf '[port0]\ndevice = %s\nip_addr = 192.0.2.1/24\n' $first >/pong.ini
printf '[port0]\ndevice = %s\nip_addr = 192.0.2.2/24\n' "${second#0000:}" >/ping.ini
echo "@unbound $(udpdk-pingpong -c /pong.ini -f pong 2>&1)"

bind_to_vfio() {
    echo vfio-pci >"/sys/bus/pci/devices/$1/driver_override"
    echo "$1" >/sys/bus/pci/drivers_probe
}

ping_with() {
    udpdk-pingpong -f ping -p 192.0.2.1 -t 20000 --json "$@"
}

# In the published UDPDK's format, which names no device: only one is bound yet.
bind_to_vfio $first
printf '[dpdk]\nlcores_primary=0\nn_mem_channels=2\n[port0]\nmac_addr=02:00:00:00:00:01\nip_addr=192.0.2.1\n' >/published.ini
UDPDK_CONFIG=/published.ini udpdk-pingpong -f pong --json >/pong.out 2>/pong.log &
pong=$!
until grep -q listening /pong.log || ! kill -0 $pong; do
    sleep 1
done

bind_to_vfio $second
echo "@small $(ping_with -c /ping.ini -n 200 2>/ping.log)"
echo "@ping_log $(cat /ping.log)"
printf '[poller]\nmode = thread\n' >>/ping.ini
echo "@large $(ping_with -c /ping.ini -n 5 -d 300000 -s 65507)"
echo "@stats $(udpdk-ctl stats --json)"
kill -INT $pong
wait $pong
echo "@pong $(cat /pong.out)"
cat /pong.log
echo "@left $(find /huge /run -name "*dpdk*" | wc -l)"
poweroff -f
