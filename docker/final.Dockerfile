# Layers go from the least to the most often changed, so that a new candidate pushes little.
FROM @BASE@
USER root
COPY install-packages.sh register-drivers.sh /usr/local/lib/bench/
RUN ["sh", "/usr/local/lib/bench/install-packages.sh"@PACKAGES@]
RUN ["sh", "/usr/local/lib/bench/register-drivers.sh", "@GPU@"]
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=@CAPABILITIES@ BENCH_IN_IMAGE=1
# GKE mounts the driver there, and leaves it to the image to look for it.
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64
COPY --from=@RUNNER@ /usr/local/bin/bench /usr/local/bin/bench
WORKDIR /opt/bench
ENTRYPOINT ["/usr/local/bin/bench"]
CMD []
@SIDES@
