# From the top of the checkout: docker build -f deploy/Dockerfile -t shiftwatch .
FROM python:3.11-slim AS build

RUN python -m venv /opt/shiftwatch
ENV PATH=/opt/shiftwatch/bin:$PATH
WORKDIR /src
COPY . ./
RUN pip install --no-cache-dir --constraint requirements.lock . \
    && install -m 755 deploy/docker/entrypoint /opt/shiftwatch/entrypoint \
    && sh deploy/docker/compile /opt/shiftwatch

FROM python:3.11-slim

COPY --from=build /opt/shiftwatch /opt/shiftwatch
COPY --chown=10001 deploy/docker/config.yaml /etc/shiftwatch/config.yaml
ENV PATH=/opt/shiftwatch/bin:$PATH HOME=/tmp
WORKDIR /etc/shiftwatch
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The only place that is written to. As a volume it stays writable under --read-only.
VOLUME /tmp
EXPOSE 9464
ENTRYPOINT ["/opt/shiftwatch/entrypoint"]
CMD ["run"]
