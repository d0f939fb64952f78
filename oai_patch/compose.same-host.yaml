# Puts F1-U between OAI's containers on shared memory. They gain no privilege. Use it after OAI's own
# file, and change the services' names to those in that:
#
#     docker compose -f docker-compose.yaml -f compose.same-host.yaml up

x-peer: &peer
  environment:
    UDPDK_SAME_HOST: /run/udpdk-peers
  volumes:
    - udpdk-peers:/run/udpdk-peers

services:
  oai-cu: *peer
  oai-du-pci0: *peer
  oai-du-pci1: *peer

volumes:
  udpdk-peers:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: mode=1777,size=1m
