# A daemon, and a program without privileges that joins it:
#
#     docker compose -f deploy/compose.yaml up --build

services:
  daemon:
    image: udpdk
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    cap_drop: [ALL]
    cap_add: [NET_RAW, NET_ADMIN, BPF, IPC_LOCK, SETUID, SETGID, KILL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    tmpfs: [/run]
    volumes: ["./compose.ini:/etc/udpdk/udpdk.ini:ro"]
    # The program's too, since it has this container's network.
    ports: ["127.0.0.1:9473:9473", "127.0.0.1:10001:10001/udp"]
    healthcheck:
      test: [CMD, udpdk-ctl, stats]
      interval: 5s

  # Put yours here. Its image needs the daemon's version of udpdk.
  program:
    image: udpdk
    command: [udpdk-pingpong, -f, pong]
    user: "10000:10000"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    volumes: ["./compose.ini:/etc/udpdk/udpdk.ini:ro"]
    network_mode: service:daemon
    depends_on:
      daemon:
        condition: service_healthy
