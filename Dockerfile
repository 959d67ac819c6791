FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# For example `--build-arg EXTRAS=postgres,dask`.
ARG EXTRAS=""
RUN python -m venv /opt/betahat \
    && /opt/betahat/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
# LightGBM needs libgomp1. Debian drops old versions from its archive, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home betahat \
    && install --directory --owner betahat --group betahat --mode 700 /data
COPY --from=build /opt/betahat /opt/betahat
ENV PATH=/opt/betahat/bin:$PATH \
    BETAHAT_HOME=/data \
    BETAHAT_HOST=0.0.0.0 \
    BETAHAT_PORT=8000
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['BETAHAT_PORT'])); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["betahat"]
CMD ["serve"]
