add_library(udpdk_wire STATIC arp.c ipv4.c)
