add_library(udpdk_wire STATIC arp.c checksum.c flow_key.c gso.c gtpu.c icmp.c ipv4.c ipv6.c membership.c ndp.c pcapng.c tcp_gro.c vxlan.c)

# The compiler inlines only between files that are built for the same processor.
set(processor_options ${DPDK_CFLAGS_OTHER})
list(FILTER processor_options INCLUDE REGEX "^-m")
target_compile_options(udpdk_wire PRIVATE ${processor_options})
