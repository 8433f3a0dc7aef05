# Built where it will run, so that paths compiled into the program hold.
FROM toolchain AS build-@SIDE@
COPY @SIDE@/ /opt/bench/@SIDE@/
ARG BENCH_RENEW_@SIDE@
RUN ["sh", "/usr/local/lib/bench/build-side.sh", "/opt/bench/@SIDE@"]
