# xlaprov itself. From the top of the checkout:
#   docker build -f docker/xlaprov.Dockerfile -t xlaprov .
#   docker run --rm -v "$PWD":/project xlaprov audit
# Other images install it from this one's /dist, each for its own Python.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS wheel
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv
COPY pyproject.toml README.md /src/
COPY manifests /src/manifests
COPY xlaprov /src/xlaprov
COPY docker/setup.sh docker/entrypoint.sh /dist/
RUN python3 -m venv /venv && /venv/bin/pip wheel --no-deps --wheel-dir /dist /src

FROM ${BASE}
COPY --from=wheel /dist /dist
RUN sh /dist/setup.sh
WORKDIR /project
ENTRYPOINT ["xlaprov"]
CMD ["--help"]
