# Puts the CU's F1-U and N3 on AF_XDP, through a daemon beside it. Only the daemon gains privileges.
# Use it after OAI's own file, and change the names and the address to those in that:
#
#     UDPDK_IMAGE=... docker compose -f docker-compose.yaml -f compose.sidecar.yaml up

services:
  # It only holds the network, which so outlasts a restart of either of the others.
  oai-cu-network:
    image: &image ${UDPDK_IMAGE:?name an image with the same udpdk as the CU}
    entrypoint: [sleep, infinity]
    init: true
    cap_drop: [ALL]
    networks:
      public_net:
        ipv4_address: 192.168.71.150

  oai-cu-udpdk:
    image: *image
    entrypoint: [udpdk-daemon, -i, eth0]
    network_mode: service:oai-cu-network
    restart: unless-stopped
    cap_drop: [ALL]
    cap_add: [NET_ADMIN, NET_RAW, BPF, IPC_LOCK, SETUID, SETGID, CHOWN, DAC_OVERRIDE, KILL]
    healthcheck:
      test: [CMD, udpdk-ctl, stats]
      interval: 1s

  oai-cu:
    networks: !reset null
    network_mode: service:oai-cu-network
    depends_on:
      oai-cu-udpdk:
        condition: service_healthy
    environment:
      UDPDK_CONFIG: xdp:eth0
