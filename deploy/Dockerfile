# From the root of a checkout, after `./dev dist`:
#
#   docker build -f deploy/Dockerfile -t muster:0.1.0 dist
#   docker build -f deploy/Dockerfile -t muster-examples --target examples \
#     --build-context sources=examples dist

FROM python:3.13-slim-bookworm AS examples
RUN apt-get update \
 && apt-get install -y --no-install-recommends dataset-fashion-mnist \
 && rm -rf /var/lib/apt/lists
RUN --mount=target=/dist pip install --no-cache-dir numpy torch==2.16.0 /dist/*.whl
COPY --from=sources *.py /opt/examples/
USER 65532:65532

FROM debian:12-slim
RUN --mount=target=/dist apt-get update \
 && apt-get install -y --no-install-recommends /dist/*.deb \
 && rm -rf /var/lib/apt/lists
USER 65532:65532
ENTRYPOINT ["muster"]
