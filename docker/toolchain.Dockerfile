FROM @BUILD_BASE@ AS toolchain
USER root
COPY install-packages.sh /usr/local/lib/bench/
RUN ["sh", "/usr/local/lib/bench/install-packages.sh"@PACKAGES@]
@EXTRAS@
COPY build-side.sh /usr/local/lib/bench/
