# From the repository's root: docker build -f deploy/docker/Dockerfile -t streameval:0.3.0 .
FROM python:3.11-slim-bookworm

COPY pyproject.toml README.md /opt/source/
COPY streameval /opt/source/streameval
RUN python -m pip install --no-cache-dir --only-binary :all: "/opt/source[kafka,sql]"

COPY config.yaml /etc/streameval/
RUN useradd --uid 10001 streameval && install -d -o streameval -m 700 /var/lib/streameval
# A number, so that Kubernetes can tell that it is not root.
USER 10001
# The loops are compiled at the first start, for that machine's processor, and are then kept here.
ENV NUMBA_CACHE_DIR=/var/lib/streameval/compiled
VOLUME /var/lib/streameval
EXPOSE 8642

HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
  CMD ["python", "-c", "import http.client; c = http.client.HTTPConnection('127.0.0.1:8642'); c.request('GET', '/-/healthy'); exit(c.getresponse().status != 200)"]

ENTRYPOINT ["streameval"]
CMD ["serve", "--config", "/etc/streameval/config.yaml", "--state-dir", "/var/lib/streameval", "--listen", "0.0.0.0:8642"]
