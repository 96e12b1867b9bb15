# An EXLA release that is on its GPU build, or else does not build and does not start.
# Copy this into a Mix project that has an xlaprov.lock, and build the xlaprov image first:
#   docker build --build-arg APP=my_app --build-arg XLA_TARGET=cuda12 \
#     --build-arg BUILD_BASE=<Elixir, g++ and make> --build-arg RUN_BASE=<CUDA and cuDNN> .
# For a mirror, add: --build-arg XLAPROV_MIRROR=<url> --secret id=mirror_token,src=<file>
ARG XLAPROV_IMAGE=xlaprov
ARG BUILD_BASE
ARG RUN_BASE

FROM ${XLAPROV_IMAGE} AS xlaprov

FROM ${BUILD_BASE} AS build
RUN --mount=type=bind,from=xlaprov,source=/dist,target=/dist sh /dist/setup.sh
ARG XLA_TARGET
ARG XLAPROV_MIRROR
ARG GET_DEPS="mix local.hex --force && mix local.rebar --force && mix deps.get --only prod"
ENV MIX_ENV=prod
WORKDIR /src
COPY mix.exs mix.lock xlaprov.lock ./
RUN sh -c "$GET_DEPS"
# The store stays in the cache mount, and --dest copies out what the compile needs.
RUN --mount=type=cache,id=xlaprov,target=/var/cache/xlaprov --mount=type=secret,id=mirror_token \
    XLAPROV_TOKEN="$(cat /run/secrets/mirror_token 2>/dev/null)" \
    xlaprov install --target "${XLA_TARGET:?}" --locked --repair \
    --cache-dir /var/cache/xlaprov --dest /opt/xla
COPY . .
RUN . /opt/xla/env.sh && mix release --path /app

FROM ${RUN_BASE}
RUN --mount=type=bind,from=xlaprov,source=/dist,target=/dist \
    sh /dist/setup.sh && cp /dist/entrypoint.sh /usr/local/bin/gpu-entrypoint
ARG APP
ARG XLA_TARGET
ENV APP=${APP} XLA_TARGET=${XLA_TARGET} RELEASE_TMP=/tmp LANG=C.UTF-8
COPY --from=build /app /app
USER nobody
ENTRYPOINT ["gpu-entrypoint"]
CMD ["sh", "-c", "exec /app/bin/$APP start"]
# With --host image, a CUDA library that this image lacks fails the build too.
RUN xlaprov audit /app --target "${XLA_TARGET:?}" --host image --strict
