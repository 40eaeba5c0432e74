# An image in which every command has the RDMA device uroce0. It needs no privilege.
# No container engine has built this file yet; scripts/check-action runs the same build.
#
#   podman build --tag uroce . && podman run --rm uroce ibv_devinfo

FROM debian:12 AS build
COPY . /uroce
RUN bash -c 'source /uroce/scripts/common.sh && install_packages run-build' \
 && meson setup /build /uroce -Ddpdk=false \
 && meson install -C /build --destdir /installed

FROM debian:12
RUN apt-get update \
 && apt-get install -y --no-install-recommends ibverbs-utils libisal2 librdmacm1 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/usr/local /usr/local
ENTRYPOINT ["uroce-run"]
CMD ["bash"]
