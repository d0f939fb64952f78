# From the top of the tree: docker build -f deploy/Dockerfile -t udpdk .
FROM debian:12 AS build
WORKDIR /src
COPY . .
RUN scripts/package

FROM debian:12-slim
# DPDK's drivers for Intel's and NVIDIA's virtual functions. xdp: needs none.
ARG DRIVERS="librte-net-iavf23 librte-net-mlx5-23"
COPY --from=build /src/build-package/udpdk_*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/udpdk_*.deb $DRIVERS \
    && rm -r /tmp/udpdk_*.deb /var/lib/apt/lists/*
ENV UDPDK_CONFIG=/etc/udpdk/udpdk.ini
CMD ["udpdk-daemon"]
