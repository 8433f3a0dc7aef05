# Here the base's files are as every build found them, and the sides can be compared.
FROM toolchain AS review
@NOTES@
COPY bundle.json review-builds.sh /opt/bench/
RUN ["sh", "/opt/bench/review-builds.sh"]
